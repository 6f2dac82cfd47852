"""`art definitions import`: adds the descriptions and metrics of dbt and Apache Ossie files to the definitions."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from pydantic import ValidationError
from sqlglot import exp

from art.core.errors import FileError, SetupError
from art.core.filesystem import read_text
from art.core.terms import Term, normalize_spelling
from art.improve.terms.definitions_file import DefinitionsFile, Edits, apply_edits, build_term_edits
from art.improve.terms.formats.dbt import convert_dbt
from art.improve.terms.formats.dbt_schema import DbtDocument, is_dbt_document
from art.improve.terms.formats.ossie import OssieDocument, convert_ossie, is_ossie_document
from art.improve.terms.formats.semantic_model import ImportedMetric, SemanticModel, UnsupportedError
from art.improve.terms.proposals import TermProposal
from art.improve.terms.query_parts import (
    build_related_filter,
    create_column_reference,
    render_fragment,
    strip_formatting,
)
from art.sources.definitions import Definitions, TableDefinition
from art.sources.sql.metadata import Column, Table
from art.sources.sql.terms.lineage import split_conjunction

_YAML_SUFFIXES = (".yml", ".yaml")
_GENERATED_DIRECTORIES = ("target", "dbt_packages")


@dataclass
class DefinitionsImport:
    definitions: Definitions
    """The definitions with the additions. They are not yet written."""
    edits: dict[tuple[str, ...], str | Sequence[str]] = field(default_factory=dict)
    added: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """The reason for each item that was not imported."""


def read_semantic_model(path: Path) -> SemanticModel:
    """Convert a YAML file, or all those in a directory. An invalid file in a directory is reported in `skipped`."""
    model = SemanticModel()
    documents = []
    for file_path in _iter_yaml_paths(path) if path.is_dir() else [path]:
        try:
            documents += _read_documents(file_path)
        except SetupError as error:
            if file_path == path:
                raise
            model.skipped.append(str(error))
    if not documents:
        raise SetupError(" ".join([f"{path} has no dbt schema and no Apache Ossie semantic model.", *model.skipped]))
    convert_dbt([document for document in documents if isinstance(document, DbtDocument)], model)
    convert_ossie([document for document in documents if isinstance(document, OssieDocument)], model)
    return model


def _iter_yaml_paths(root: Path) -> Iterator[Path]:
    for directory, subdirectories, names in os.walk(root):
        subdirectories[:] = sorted(
            name for name in subdirectories if not name.startswith(".") and name not in _GENERATED_DIRECTORIES
        )
        yield from (Path(directory, name) for name in sorted(names) if name.lower().endswith(_YAML_SUFFIXES))


def _read_documents(path: Path) -> list[DbtDocument | OssieDocument]:
    try:
        mappings = [data for data in yaml.safe_load_all(read_text(path)) if isinstance(data, dict)]
        return [
            (OssieDocument if is_ossie_document(data) else DbtDocument).model_validate(data)
            for data in mappings
            if is_ossie_document(data) or is_dbt_document(data)
        ]
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error)
        raise FileError(path, mark.line + 1 if mark else 1, f"this is not YAML: {problem}.") from None
    except ValidationError as error:
        first_error = error.errors()[0]
        raise SetupError(f"{path}: {'.'.join(map(str, first_error['loc']))}: {first_error['msg']}.") from None


def merge_semantic_model(model: SemanticModel, definitions: Definitions, file: DefinitionsFile) -> DefinitionsImport:
    """Add what matches the catalog to `definitions`. An existing entry is never changed."""
    merger = _Merger(model, definitions, file)
    merger.add_tables()
    merger.add_metrics()
    return merger.result


class _Merger:
    def __init__(self, model: SemanticModel, definitions: Definitions, file: DefinitionsFile) -> None:
        self._model = model
        self._file = file
        self._catalog = file.require_catalog()
        self.result = DefinitionsImport(definitions, skipped=model.skipped)

    def add_tables(self) -> None:
        entries = self.result.definitions.tables
        entry_names = {table.name: name for name in entries if (table := self._find_table(name))}
        edits: dict[tuple[str, ...], str] = {}
        for name in self._model.tables:
            with self._model.report_unsupported(f"table {name}"):
                table = self._get_table(name)
                entry_name = entry_names.get(table.name, table.name)
                old_values = _index_entry(entries.get(entry_name, TableDefinition()), table)
                for keys, value in self._list_table_values(name, table):
                    full_keys = ("tables", entry_name, *keys)
                    label = ".".join(full_keys)
                    old_value = old_values.get(keys) or edits.get(full_keys)
                    if not old_value:
                        edits[full_keys] = value
                        self.result.added.append(f"{label}: {value}")
                    elif old_value != value:
                        self.result.skipped.append(f"{label}: it has another value already, which is kept.")
        self.result.edits |= edits
        self.result.definitions = apply_edits(self.result.definitions, edits)

    def _list_table_values(self, name: str, table: Table) -> list[tuple[tuple[str, ...], str]]:
        imported = self._model.tables[name]
        values: list[tuple[tuple[str, ...], str]] = []
        if imported.description:
            values.append((("description",), imported.description))
        for column_name, description in imported.columns.items():
            with self._model.report_unsupported(f"column {name}.{column_name}"):
                values.append((("columns", _get_column(table, column_name).name), description))
        for column_name, (target_name, target_column) in imported.references.items():
            with self._model.report_unsupported(f"reference {name}.{column_name}"):
                target_table = self._get_table(target_name)
                target = f"{target_table.name}.{_get_column(target_table, target_column).name}"
                values.append((("references", _get_column(table, column_name).name), target))
        return values

    def add_metrics(self) -> None:
        aggregate_counts = Counter(_get_expression_key(metric) for metric in self._model.metrics)
        terms: dict[str, Term] = {}
        for metric in self._model.metrics:
            with self._model.report_unsupported(f"metric {metric.name}"):
                # A term's filter applies to every query with its expression. That would be wrong for a count of
                # rows, and for an expression that another metric computes without this filter.
                is_row_count = not metric.expression.find(exp.Column)
                is_shared = is_row_count or aggregate_counts[_get_expression_key(metric)] > 1
                term = self._convert_metric(metric, inlines_filter=is_shared)
                existing = self.result.definitions.terms.get(term.name) or terms.setdefault(term.name, term)
                if existing != term:
                    raise UnsupportedError(f"the term '{term.name}' has another definition already, which is kept")
        self._add_valid_terms([TermProposal(term) for term in terms.values()])

    def _add_valid_terms(self, proposals: Sequence[TermProposal]) -> None:
        """All terms are validated at once, since validating each in turn would take quadratic time."""
        old = self.result.definitions
        old_spellings = {normalize_spelling(item) for term in old.terms.values() for item in term.spellings}
        errors = {
            proposal.term.name: "another term has this spelling already."
            for proposal in proposals
            if normalize_spelling(proposal.term.name) in old_spellings
        }
        new_errors = self._file.find_errors(apply_edits(old, _merge_edits(proposals)))
        errors |= {name: error.problem for name, error in new_errors.items() if name not in old.terms}
        valid_proposals = [proposal for proposal in proposals if proposal.term.name not in errors]
        edits = _merge_edits(valid_proposals)
        self.result.skipped += [f"metric {name}: {problem}" for name, problem in errors.items()]
        self.result.added += [proposal.summary for proposal in valid_proposals]
        self.result.edits |= edits
        self.result.definitions = apply_edits(old, edits)

    def _convert_metric(self, metric: ImportedMetric, *, inlines_filter: bool) -> Term:
        table = self._get_table(metric.table)
        condition = metric.filter and self._convert_filter(metric.filter, metric.table)
        expression = self._bind_columns(metric.expression)
        if any(column.table != table.name for column in expression.find_all(exp.Column)):
            raise UnsupportedError("one of its inputs has a filter on another table")
        if inlines_filter:
            expression = ImportedMetric(metric.name, table.name, expression, condition).inline_filter()
            condition = None
        name = metric.name.replace("_", " ")
        synonyms = {normalize_spelling(synonym): synonym for synonym in metric.synonyms}
        synonyms.pop(normalize_spelling(name), None)
        return Term(
            name=name,
            table=table.name,
            expression=render_fragment(expression, table, self._catalog),
            filter=render_fragment(condition, table, self._catalog) if condition else "",
            description=metric.description,
            synonyms=tuple(synonyms.values()),
        )

    def _convert_filter(self, condition: exp.Expr, table_name: str) -> exp.Expr:
        """The conditions on each other table become a subquery, through the reference to that table."""
        conjuncts_by_table: dict[str, list[exp.Expr]] = defaultdict(list)
        for conjunct in split_conjunction(condition):
            table_names = {column.table for column in conjunct.find_all(exp.Column)} or {table_name}
            if len(table_names) > 1:
                raise UnsupportedError("a condition of its filter reads several tables")
            conjuncts_by_table[table_names.pop()].append(self._bind_columns(conjunct))
        conjuncts = conjuncts_by_table.pop(table_name, [])
        for other_name, other_conjuncts in conjuncts_by_table.items():
            conjuncts.append(self._build_subquery_filter(table_name, other_name, other_conjuncts))
        return exp.and_(*conjuncts)

    def _build_subquery_filter(self, table_name: str, other_name: str, conjuncts: Sequence[exp.Expr]) -> exp.Expr:
        for column_name, (target_name, target_column) in self._model.get_table(table_name).references.items():
            if target_name == other_name:
                key = self._bind_column(table_name, column_name)
                other_key = self._bind_column(other_name, target_column)
                return build_related_filter(key, other_key, self._get_table(other_name), exp.and_(*conjuncts))
        raise UnsupportedError(f"its filter reads {other_name}, which {table_name} does not refer to directly")

    def _bind_columns(self, tree: exp.Expr) -> exp.Expr:
        return tree.transform(
            lambda node: self._bind_column(node.table, node.name) if isinstance(node, exp.Column) else node
        )

    def _bind_column(self, table_name: str, column_name: str) -> exp.Column:
        table = self._get_table(table_name)
        return create_column_reference(table, _get_column(table, column_name))

    def _find_table(self, name: str) -> Table | None:
        """`name` may have a database and a schema, which a table from a file lacks."""
        *qualifiers, bare_name = name.split(".")
        lookup = self._catalog.lookup
        table = lookup.find_table(name) or (lookup.find_table(bare_name, qualifiers[-1]) if qualifiers else None)
        table = table or lookup.find_table(bare_name)
        return table if table and not table.load_error else None

    def _get_table(self, name: str) -> Table:
        if table := self._find_table(name):
            return table
        raise UnsupportedError(f"your data has no table {name}")


def _merge_edits(proposals: Sequence[TermProposal]) -> Edits:
    return {keys: value for proposal in proposals for keys, value in build_term_edits(proposal).items()}


def _find_column(table: Table, name: str) -> Column | None:
    by_heading = (column for column in table.columns if column.heading.lower() == name.lower())
    return table.find_column(name) or next(by_heading, None)


def _get_column(table: Table, name: str) -> Column:
    if column := _find_column(table, name):
        return column
    raise UnsupportedError(f"{table.name} has no column {name}")


def _index_entry(entry: TableDefinition, table: Table) -> dict[tuple[str, ...], str]:
    """Return the values of `entry` by nested key, with each column under its name in the catalog."""
    values: dict[tuple[str, ...], str] = {("description",): entry.description}
    for key, mapping in (("columns", entry.columns), ("references", entry.references)):
        values |= {
            (key, column.name): value for name, value in mapping.items() if (column := _find_column(table, name))
        }
    return values


def _get_expression_key(metric: ImportedMetric) -> str:
    return strip_formatting(metric.expression).sql().lower()
