"""Refuse the combinations of rules that have no clear meaning."""

from collections.abc import Sequence

from recopt.data.features import Feature
from recopt.errors import SpecError
from recopt.space.joint import Links
from recopt.spec import rules as spec
from recopt.spec.base import Rule
from recopt.spec.features import Special

_ABOUT_ACTIONS = (
    spec.Actionable,
    spec.Immutable,
    spec.Increase,
    spec.Decrease,
    spec.ActionBox,
    spec.Allowed,
    spec.Transitions,
    spec.Round,
    spec.Step,
    spec.Wait,
    spec.Together,
)


def require_clear_meaning(links: Links, rules_about: Sequence[Sequence[Rule]]) -> None:
    for i, (feature, rules) in enumerate(zip(links.schema.features, rules_about, strict=True)):
        bundles = [rule for rule in rules if isinstance(rule, spec.Wait | spec.Together)]
        for rule in rules if feature.formula else ():
            _require_fit_for_derived(feature, rule)
        for other in (rule for rule in bundles if rule != bundles[0]):
            raise SpecError(
                f"{bundles[0]!r} and {other!r} both move {feature.name!r}. Name it in only one, "
                "or join the two."
            )
        if bundles and i in links.sources:
            raise SpecError(
                f"{bundles[0]!r} moves {feature.name!r}, and so does a Link. Drop the link, or "
                f"leave {feature.name!r} out of the {type(bundles[0]).__name__}."
            )
        for rule in rules if i in links.follower_tables else ():
            if isinstance(rule, spec.Step | spec.ActionBox):
                raise SpecError(
                    f"{rule!r} counts ranks, but a Link moves one column of {feature.name!r}. "
                    "Link the whole group by its name, or use Allowed or Transitions."
                )


def _require_fit_for_derived(feature: Feature, rule: Rule) -> None:
    name = feature.name
    if isinstance(rule, _ABOUT_ACTIONS):
        raise SpecError(
            f"{rule!r} is about actions, but {name!r} is Derived and has none. State it for the "
            f"operands, or limit {name!r} with Bounds or a comparison such as delta({name!r}) <= 0."
        )
    if isinstance(rule, Special) and not feature.columns:
        raise SpecError(
            f"{rule!r} needs a column, but {name!r} is Derived and `data` has none. Drop the rule."
        )
