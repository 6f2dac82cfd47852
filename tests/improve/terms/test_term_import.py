import pytest

from art import SetupError
from art.improve.terms.importing import merge_semantic_model, read_semantic_model

DBT_MODELS = """
version: 2
models:
  - name: invoices
    description: One row for each invoice.
    columns:
      - {name: amount, description: Net of tax.}
      - {name: status, description: "{{ doc('status') }}"}
      - {name: vanished, description: Dropped last year.}
  - name: stg_invoices
"""
DBT_SEMANTICS = """
semantic_models:
  - name: invoices
    model: ref('invoices')
    entities: [{name: invoice, type: primary, expr: id}, {name: client, type: foreign, expr: client_id}]
    dimensions: [{name: state, type: categorical, expr: status}]
    measures:
      - {name: billed, agg: sum, expr: amount}
      - {name: invoice_count, agg: sum, expr: 1}
      - {name: spend, agg: sum, expr: cost}
  - name: clients
    model: ref('clients')
    entities: [{name: client, type: primary, expr: client_id}]
    dimensions: [{name: is_live, type: categorical, expr: active = 1}]
metrics:
  - name: revenue
    label: Turnover
    type: simple
    type_params: {measure: billed}
    filter: |
      {{ Dimension('invoice__state') }} = 'Paid' and {{ Dimension('client__is_live') }}
  - name: void_invoices
    type: simple
    type_params: {measure: {name: invoice_count, filter: "{{ Dimension('invoice__state') }} = 'Void'"}}
  - {name: void_cost_ratio, type: ratio, type_params: {numerator: void_invoices, denominator: spend}}
  - {name: running_total, type: cumulative, type_params: {measure: billed}}
"""
DBT_LATEST = """
models:
  - name: invoices
    semantic_model: {enabled: true}
    columns:
      - {name: id, entity: {type: primary, name: invoice}}
      - {name: status, dimension: {type: categorical}}
    metrics:
      - {name: billed, type: simple, agg: sum, expr: amount}
      - {name: paid, type: simple, agg: sum, expr: amount, filter: "{{ Dimension('invoice__status') }} = 'Paid'"}
      - {name: gap, type: derived, expr: a - paid, input_metrics: [{name: billed, alias: a}, {name: paid}]}
      - {name: growth, type: derived, expr: a, input_metrics: [{name: billed, alias: a, offset_window: 1 month}]}
      - {name: loop, type: derived, expr: loop, input_metrics: [loop]}
"""
OSSIE = """
version: 0.1.1
semantic_model:
  - name: billing
    datasets:
      - name: bills
        source: warehouse.public.invoices
        fields:
          - name: net
            expression: {dialects: [{dialect: ANSI_SQL, expression: amount}]}
            description: Net of tax.
          - name: profit
            expression: {dialects: [{dialect: ANSI_SQL, expression: amount - cost}]}
      - {name: buyers, source: warehouse.public.clients, description: Companies., ai_context: {synonyms: [accounts]}}
    relationships:
      - {name: bill_buyer, from: bills, to: buyers, from_columns: [client_id], to_columns: [client_id]}
    metrics:
      - name: double_margin
        expression: {dialects: [{dialect: ANSI_SQL, expression: SUM(bills.profit * 2)}]}
        ai_context: {synonyms: [markup]}
      - name: cube_total
        expression: {dialects: [{dialect: MDX, expression: "[Measures].[Total]"}]}
      - name: per_buyer
        expression: {dialects: [{dialect: ANSI_SQL, expression: SUM(bills.net) / COUNT(buyers.client_id)}]}
"""


def import_path(path, definitions_file):
    return merge_semantic_model(read_semantic_model(path), definitions_file.load_definitions(), definitions_file)


def list_skipped_items(result):
    return sorted(message.partition(": ")[0] for message in result.skipped)


def test_dbt_project_is_imported(write_file, definitions_file):
    write_file("dbt/dbt_project.yml", "name: billing\nmodels: {billing: {+materialized: table}}\n")
    write_file("dbt/dbt_packages/other/schema.yml", "models: [{name: clients, description: Another project.}]")
    write_file("dbt/models/schema.yml", DBT_MODELS)
    result = import_path(write_file("dbt/models/semantics.yaml", DBT_SEMANTICS).parents[1], definitions_file)
    assert result.added == [
        "tables.invoices.description: One row for each invoice.",
        "tables.invoices.columns.amount: Net of tax.",
        "tables.invoices.references.client_id: clients.client_id",
        "spend: SUM(cost) on invoices",
        "revenue: SUM(amount) on invoices, always status = 'Paid' "
        "AND client_id IN (SELECT client_id FROM clients WHERE active = 1) (also: Turnover)",
        "void invoices: COUNT(CASE WHEN status = 'Void' THEN 1 END) on invoices",
        "void cost ratio: COUNT(CASE WHEN status = 'Void' THEN 1 END) / NULLIF(SUM(cost), 0) on invoices",
    ]
    assert list_skipped_items(result) == [
        "column invoices.vanished",
        "description of invoices.status",
        "metric running_total",
        "table stg_invoices",
    ]
    assert not definitions_file.path.exists()


def test_filter_of_shared_expression_is_inlined(write_file, definitions_file):
    result = import_path(write_file("schema.yml", DBT_LATEST), definitions_file)
    assert result.added == [
        "billed: SUM(amount) on invoices",
        "paid: SUM(CASE WHEN status = 'Paid' THEN amount END) on invoices",
        "gap: SUM(amount) - SUM(CASE WHEN status = 'Paid' THEN amount END) on invoices",
    ]
    assert list_skipped_items(result) == ["metric growth", "metric loop"]


def test_ossie_model_is_imported(write_file, definitions_file):
    result = import_path(write_file("model.yaml", OSSIE), definitions_file)
    assert result.added == [
        "tables.invoices.columns.amount: Net of tax.",
        "tables.invoices.references.client_id: clients.client_id",
        "tables.clients.description: Companies. (also: accounts)",
        "double margin: SUM((amount - cost) * 2) on invoices (also: markup)",
    ]
    assert list_skipped_items(result) == ["field bills.profit", "metric cube_total", "metric per_buyer"]


def test_existing_entries_are_kept(write_file, definitions_file):
    definitions_file.path.write_text(
        "[tables.Invoices]\ncolumns = { AMOUNT = 'Mine.' }\n[terms.'double margin']\ndescription = 'Mine.'\n"
    )
    result = import_path(write_file("model.yaml", OSSIE), definitions_file)
    assert result.definitions.tables["Invoices"].columns == {"AMOUNT": "Mine."}
    assert result.definitions.terms["double margin"].kind == "prose"
    assert {"tables.Invoices.columns.amount", "metric double_margin"} <= set(list_skipped_items(result))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("models:\n  - name: [x\n", "schema.yml:3: this is not YAML"),
        ("services: {}", "has no dbt schema"),
        ("models: [{description: x}]", "models.0.name: Field required"),
    ],
)
def test_invalid_file_is_reported(write_file, text, message):
    with pytest.raises(SetupError, match=message):
        read_semantic_model(write_file("schema.yml", text))
