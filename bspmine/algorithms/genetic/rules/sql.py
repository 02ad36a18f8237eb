"""Write a list of rules as one SQL expression: a CASE with a WHEN for each rule, and the default rule as its ELSE."""

from collections.abc import Iterator

from bspmine.algorithms.genetic.rules.rule import DecisionRule, RuleCondition
from bspmine.algorithms.tabular.quoting import sql_text
from bspmine.algorithms.tabular.sql import ModelTests, SqlCells
from bspmine.data.tables.source import Schema


def sql_lines(schema: Schema, classes: list[str], rules: list[DecisionRule], typed: bool) -> Iterator[str]:
    """Yield the lines of an expression for the predicted class. It cleans the cells, unless they are `typed`."""
    cells = SqlCells(schema, _summarise_tests(rules), typed)
    return cells.around(_case_lines(classes, rules, cells))


def _summarise_tests(rules: list[DecisionRule]) -> ModelTests:
    """Collect which attributes and categories the rules test, and how many constants they have."""
    categories_by_attribute: dict[int, set[int]] = {}
    thresholds = []
    set_sizes = []
    for rule in rules:
        for condition in rule.conditions:
            categories_by_attribute.setdefault(condition.attribute, set()).update(condition.listed or ())
            thresholds += [bound for bound in (condition.low, condition.high) if bound is not None]
            if condition.listed:
                set_sizes.append(len(condition.listed))
    n_constants = len(thresholds) + sum(set_sizes)
    return ModelTests(categories_by_attribute, len(set_sizes), n_constants, len(set(thresholds)))


def _case_lines(classes: list[str], rules: list[DecisionRule], cells: SqlCells) -> Iterator[str]:
    *conditional_rules, default_rule = rules
    default_class = sql_text(classes[default_rule.label])
    if not conditional_rules:
        yield f"{default_class}\n"
        return
    yield "CASE\n"
    for rule in conditional_rules:
        tests = " AND ".join(_condition_sql(condition, cells) for condition in rule.conditions)
        yield f"  WHEN {tests} THEN {sql_text(classes[rule.label])}\n"
    yield f"  ELSE {default_class}\nEND\n"


def _condition_sql(condition: RuleCondition, cells: SqlCells) -> str:
    name = cells.name(condition.attribute)
    tests = []
    if condition.listed is not None:
        tests.append(cells.among(condition.attribute, condition.listed, is_negated=condition.missing))
    if condition.low is not None:
        tests.append(f"{name} >= {cells.threshold(condition.attribute, condition.low)}")
    if condition.high is not None:
        tests.append(f"{name} < {cells.threshold(condition.attribute, condition.high)}")
    if not tests:
        return f"{name} IS NULL" if condition.missing else f"{name} IS NOT NULL"
    test = " AND ".join(tests)
    return f"({test} OR {name} IS NULL)" if condition.missing else test
