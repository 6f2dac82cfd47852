from browsing import ask_question, edit_step, expect, save_demonstration

from art.sources.definitions import load_definitions

TOTAL = "SELECT SUM(amount) FROM invoices"


def test_correction_proposes_term_that_user_renames_and_saves(open_workbench, project, write_file):
    table = write_file("invoices.csv", "amount,status\n100,Paid\n200,Open\n")
    page = open_workbench(f"Q1: [sql] {TOTAL}", "Ans: #1", tables=[table])
    ask_question(page, "What is our revenue?")
    expect(page.locator("#answer")).to_have_text("300")
    edit_step(page, 1, f"{TOTAL} WHERE status = 'Paid'", "Run and keep the rest")
    expect(page.locator("#answer")).to_have_text("100")

    output = save_demonstration(page, "sales")
    expect(output).to_contain_text("SUM(amount) on invoices, always status = 'Paid'")
    expect(output).to_contain_text("It fixes 1 and breaks 0 of 1 marked run.")
    assert not (project / "definitions.toml").exists()
    page.get_by_label("Make it a rule, named").fill("net revenue")
    page.keyboard.press("Enter")
    expect(output).to_contain_text("The term net revenue now applies")
    assert load_definitions(project / "definitions.toml").terms["net revenue"].filter == "status = 'Paid'"
