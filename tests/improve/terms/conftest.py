import pytest

from art import Solver
from art.improve.terms.definitions_file import DefinitionsFile
from art.project.trust import initialize_project

INVOICES = """id,client_id,issued,amount,cost,status
1,1,2026-01-05,100,60,Paid
2,1,2026-02-05,200,150,Open
3,2,2026-02-09,400,100,Paid
4,3,2026-03-01,800,700,Void
"""
CLIENTS = """client_id,name,segment,active
1,Alder Mills,Enterprise,1
2,Birch Foods,Retail,1
3,Cedar Labs,Enterprise,0
"""


@pytest.fixture
def project(tmp_path, write_file):
    initialize_project(tmp_path)
    write_file("art.toml", 'shipped_tasks = false\ntables = ["invoices.csv", "clients.csv"]\n')
    write_file("invoices.csv", INVOICES)
    write_file("clients.csv", CLIENTS)
    return tmp_path


@pytest.fixture(scope="session")
def catalog(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tables")
    (directory / "invoices.csv").write_text(INVOICES)
    (directory / "clients.csv").write_text(CLIENTS)
    with Solver(tables=[directory]) as solver:
        yield DefinitionsFile.from_solver(solver).catalog


@pytest.fixture
def definitions_file(tmp_path, catalog):
    return DefinitionsFile(tmp_path / "definitions.toml", catalog)
