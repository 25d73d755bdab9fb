"""Import cycles that import-linter's layers cannot see: those within a layer, or only for types."""

import pytest

grimp = pytest.importorskip("grimp")  # comes with import-linter


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("recopt", exclude_type_checking_imports=False, cache_dir=None)


@pytest.mark.parametrize(
    "name",
    [
        "analysis.audit",
        "analysis.diff",
        "analysis.saved",
        "problem.advice",
        "problem.results",
        "report.audit_page",
        "space.checks",
        "space.space",
    ],
)
def test_a_module_is_in_no_cycle(graph, name):
    module = f"recopt.{name}"
    imported = graph.find_modules_directly_imported_by(module)
    assert [way for each in imported if (way := graph.find_shortest_chain(each, module))] == []
