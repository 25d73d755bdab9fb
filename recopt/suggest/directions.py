"""`Increase` and `Decrease` where the model's effect has a clear direction."""

from recopt.audits.guarantees import percent
from recopt.problem.problem import Problem
from recopt.space.space import Space
from recopt.spec.arguments import Name
from recopt.spec.rules import Decrease, Increase, Transitions
from recopt.suggest.effects import Effect, Trials
from recopt.suggest.evidence import Finding, has_rule

_CLEAR_SHARE = 0.9  # of the whole effect, the part that must go one way
_CORRELATED = 0.25
# Effects that the noise of a fit can make, in standard deviations of the score: one that outweighs
# the effect in the other direction, and one that does not.
_FAINT, _SMALL = 0.04, 0.1
_STEADY = 0.9  # an effect in this share of the trials is no noise, however faint


def directions(problem: Problem, space: Space) -> tuple[list[Finding], dict[Name, str]]:
    """The rules, and for each feature whose effect goes both ways, what was seen."""
    positions = [i for i in range(len(space.schema)) if _is_open(space, i)]
    if not positions:
        return [], {}
    trials, found, two_way = Trials(problem, space, positions), [], {}
    for i, effects in trials.effects().items():
        if not effects:
            continue
        name = space.schema.features[i].name
        effects.sort(key=lambda effect: -(effect.gain + effect.loss))
        way = _way(effects[0])
        toward = [effect if way > 0 else effect.turned() for effect in effects]
        if not way:
            two_way[name] = _doubt(effects[0])
        elif any(_way(other) != 1 and other.loss > _FAINT for other in toward[1:]):
            two_way[name] = "What helps with one model or limit harms with another."
        elif -way in trials.needs(i):
            two_way[name] = f"{_rise_or_fall(way)} helps, but a condition may need the opposite."
        else:
            rule = Increase(name) if way > 0 else Decrease(name)
            found.append(Finding(rule, _evidence(toward[0], way)))
    return found, two_way


def _is_open(space: Space, i: int) -> bool:
    domain = space.domains[i]
    return (
        domain.feature.is_ordered
        and domain.action_low < 0 < domain.action_high
        and len(space.seen[i].values) > 1
        and not has_rule(space, i, Transitions)
    )


def _way(effect: Effect) -> int:
    """1 if the model clearly favours a rise, -1 if a fall, and 0 if neither is clear.

    A fit spreads one cause over related columns, and leaves noise on some. So a faint effect of
    the feature alone is settled by how the model scores the rows that have more of it.
    """
    for way, toward in ((1, effect), (-1, effect.turned())):
        is_noise = toward.loss <= max(_FAINT, min(_SMALL, toward.gain)) and toward.harmed < _STEADY
        if toward.correlation >= _CORRELATED and is_noise:
            return way
    for way, toward in ((1, effect), (-1, effect.turned())):
        if _share(toward) >= _CLEAR_SHARE and toward.correlation > -_CORRELATED:
            return way if toward.gain > _FAINT or toward.helped >= _STEADY else 0
    return 0


def _share(effect: Effect) -> float:
    return effect.gain / (effect.gain + effect.loss)


def _rise_or_fall(way: int) -> str:
    return "A rise" if way > 0 else "A fall"


def _evidence(toward: Effect, way: int) -> str:
    if _share(toward) >= _CLEAR_SHARE:
        return f"{_whole(_share(toward))} of its effect favours {_rise_or_fall(way).lower()}."
    return (
        f"Rows with {'more' if way > 0 else 'less'} score better (rank correlation "
        f"{toward.correlation:.2f}), and {_rise_or_fall(-way).lower()} alone gains little."
    )


def _doubt(effect: Effect) -> str:
    way, toward = (1, effect) if _share(effect) >= 0.5 else (-1, effect.turned())
    if _share(toward) < _CLEAR_SHARE:
        return f"{_whole(_share(effect))} of its effect favours a rise, and the rest a fall."
    if toward.correlation <= -_CORRELATED:
        return (
            f"{_rise_or_fall(way)} alone helps, yet rows with "
            f"{'less' if way > 0 else 'more'} score better "
            f"(rank correlation {-toward.correlation:.2f})."
        )
    return "Its effect is too faint to show a direction."


def _whole(share: float) -> str:
    return f"{share:.0%}" if 0.01 <= share <= 0.99 else percent(round(share, 3))
