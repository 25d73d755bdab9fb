"""Sentences, numbers and lists in one language, from gettext catalogues and Babel."""

import decimal
import gettext
import io
import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from functools import cache
from pathlib import Path
from string import Formatter
from typing import Literal
from unicodedata import category

from babel import Locale, UnknownLocaleError
from babel.lists import format_list
from babel.messages import Catalog, Message
from babel.messages.mofile import write_mo
from babel.messages.pofile import PoFileError, read_po
from babel.numbers import NumberPattern, format_decimal
from babel.units import format_unit

from recopt.errors import SpecError
from recopt.spec.label import unit_forms
from recopt.spec.texts import checked_language, fallbacks

TextDomain = Literal["letters", "planner"]

_CATALOGUES = Path(__file__).parent / "catalogues"
# A template lists every message of its domain, in English. The catalogues lie beside it.
TEMPLATES: dict[TextDomain, Path] = {
    "letters": _CATALOGUES / "recopt.pot",
    "planner": _CATALOGUES / "planner" / "planner.pot",
}

_UNITS_OF_TIME = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
_DIGITS_OF_ANY_FLOAT = 400

# By language and domain, the latest first.
_added: defaultdict[tuple[str, TextDomain], list[Catalog]] = defaultdict(list)


def add_catalogue(
    language: str, path: str | os.PathLike[str], *, domain: TextDomain = "letters"
) -> None:
    """Read a gettext ``.po`` file, for all later notices in `language`.

    For a new language it must translate every message. For one that is already known, such as "en",
    "es" or "es_MX", it needs only the messages whose wording is to differ.

    The planner's page and `WhatIf.to_dict` also need a catalogue of the `domain` "planner".
    """
    if not isinstance(domain, str) or domain not in TEMPLATES:
        raise SpecError(f"The domain must be 'letters' or 'planner', not {domain!r}.")
    language = checked_language(language)
    _locale(language)
    if not isinstance(path, str | os.PathLike):
        raise SpecError(f"add_catalogue takes the path of a .po file, not {path!r}.")
    catalogue = _checked_catalogue(Path(path).expanduser(), language, domain)
    if len(catalogue) == 0:
        raise SpecError(f"The catalogue {path} has no translation. Fill in each msgstr.")
    if not _is_known(language, domain):
        missing = [each.id for each in _template(domain) if each.id and each.id not in catalogue]
        if missing:
            raise SpecError(
                f"The catalogue {path} lacks {len(missing)} of the messages, such as "
                f"{missing[0]!r}. Translate every message of {TEMPLATES[domain]}, and leave none "
                "fuzzy."
            )
    _added[language, domain].insert(0, catalogue)
    _translator.cache_clear()


def translator_for(language: str, domain: TextDomain = "letters") -> "Translator":
    """The translator of a language. One without a catalogue is a `SpecError`."""
    return _translator(checked_language(language), domain)


def known_languages(domain: TextDomain) -> list[str]:
    """English, the languages of the built-in catalogues, and those that users added."""
    built_in = (path.stem for path in sorted(TEMPLATES[domain].parent.glob("*.po")))
    added = (language for language, each in _added if each == domain)
    return list(dict.fromkeys(["en", *built_in, *added]))


def message(text: str) -> str:
    """Mark a message for the catalogues, where it is kept in a table to be translated later."""
    return text


class Translator:
    """Whatever is put into a placeholder stays text, even if it has braces of its own.

    `overrides` has the texts of the catalogues that users added, to tell one wording from another.
    """

    def __init__(self, language: str, domain: TextDomain) -> None:
        if not _is_known(language, domain):
            raise SpecError(
                f"There is no catalogue of the {domain} for the language {language!r}. Choose from "
                f"{', '.join(map(repr, known_languages(domain)))}, or translate "
                f"{TEMPLATES[domain]} for add_catalogue({language!r}, path, domain={domain!r})."
            )
        self.language = language
        self._locale = _locale(language)
        self._translations = gettext.NullTranslations()
        for catalogue in _catalogues(language, domain):
            compiled = io.BytesIO()
            write_mo(compiled, catalogue)
            compiled.seek(0)
            self._translations.add_fallback(gettext.GNUTranslations(compiled))
        added = (each for code in fallbacks(language) for each in _added.get((code, domain), []))
        self.overrides = [(entry.id, entry.string) for each in added for entry in each if entry.id]
        self._units_of_time = _units_of_time(Locale("en")) | _units_of_time(self._locale)

    @property
    def own_name(self) -> str:
        """What the language calls itself, such as "español"."""
        return self._locale.get_display_name() or self.language

    def say(self, text: str, /, **values: object) -> str:
        """A message in this language, with its placeholders filled."""
        return self._translations.gettext(text).format_map(values)

    def say_counted(self, singular: str, plural: str, count: int, /, **values: object) -> str:
        """As `say`, in the plural form that suits `count`, which also fills ``{count}``."""
        text = self._translations.ngettext(singular, plural, count)
        return text.format(count=self.number(Decimal(count)), **values)

    def quoted(self, text: str) -> str:
        return self.say("“{text}”", text=text)

    def listed(self, texts: Iterable[str], style: Literal["standard", "or"] = "standard") -> str:
        """Texts joined by this language's "and", or by its "or"."""
        return format_list(list(texts), style, self._locale)

    def number(self, number: Decimal, *, is_grouped: bool = True, has_cents: bool = False) -> str:
        """A number with every digit and no exponent. With `has_cents`, 1.5 is written 1.50."""
        if number.is_infinite():
            return "-∞" if number < 0 else "∞"
        with decimal.localcontext(prec=_DIGITS_OF_ANY_FLOAT):
            return format_decimal(
                number + 0,  # without the sign of -0.0
                format="#,##0.00" if has_cents and number % 1 else None,
                locale=self._locale,
                decimal_quantization=False,
                group_separator=is_grouped,
            )

    def quantity(self, number: Decimal, unit: str) -> str:
        """A number with its unit: "1 month", "3 meses", "40%", "-$50"."""
        unit = unit.strip()
        if unit in self._units_of_time and number.is_finite():
            with decimal.localcontext(prec=_DIGITS_OF_ANY_FLOAT):
                # Babel gives 1.0 the plural though it writes "1". Adding 0 drops the sign of -0.0.
                number = number.normalize() + 0
                # The pattern's decimals are optional, and as many as the number has.
                pattern = "#,##0." + "#" * max(-int(number.as_tuple().exponent), 1)
                return format_unit(number, self._units_of_time[unit], "long", pattern, self._locale)
        if is_currency(unit):
            return self._with_sign(number, self._locale.currency_formats["standard"], "¤", unit)
        if unit.startswith("%"):
            return self._with_sign(number, self._locale.percent_formats[None], "%", unit)
        singular, plural = unit_forms(unit, is_english=self._locale.language == "en")
        is_one = number.is_finite() and self._locale.plural_form(number.normalize()) == "one"
        return f"{self.number(number)} {singular if is_one else plural}"

    def _with_sign(self, number: Decimal, pattern: NumberPattern, mark: str, unit: str) -> str:
        """The number, with `unit` where this language's `pattern` has `mark`."""
        side = 1 if number < 0 else 0
        before, after = pattern.prefix[side], pattern.suffix[side]
        digits = self.number(number.copy_abs(), has_cents=is_currency(unit))
        return before.replace(mark, unit) + digits + after.replace(mark, unit)


def is_currency(unit: str) -> bool:
    """Whether a unit ends in a currency sign."""
    return category(unit.strip()[-1]) == "Sc"


@cache
def _translator(language: str, domain: TextDomain) -> Translator:
    return Translator(language, domain)


def _is_known(language: str, domain: TextDomain) -> bool:
    return fallbacks(language)[-1] == "en" or bool(_catalogues(language, domain))


def _catalogues(language: str, domain: TextDomain) -> list[Catalog]:
    """The catalogues in which a message is looked up, in order."""
    found = []
    for code in fallbacks(language):
        found += _added.get((code, domain), [])
        built_in = TEMPLATES[domain].with_name(f"{code}.po")
        if built_in.is_file():
            found.append(_checked_catalogue(built_in, code, domain))
    return found


def _locale(language: str) -> Locale:
    """Babel's formats for the language, in its region if Babel has that."""
    for code in fallbacks(language):
        with suppress(UnknownLocaleError, ValueError):
            return Locale.parse(code)
    raise SpecError(f"No number format is known for the language {language!r}. Check its code.")


def _units_of_time(locale: Locale) -> dict[str, str]:
    """Babel's name for each unit of time, under a language's singular and plural word for it."""
    names = {}
    for unit in _UNITS_OF_TIME:
        name = f"duration-{unit}"
        for count in (1, 5):
            word = format_unit(count, name, "long", locale=locale).replace(str(count), "")
            names[word.strip()] = name
    return names


@cache
def _template(domain: TextDomain) -> Catalog:
    with TEMPLATES[domain].open("rb") as file:
        return read_po(file)


def _checked_catalogue(path: Path, language: str, domain: TextDomain) -> Catalog:
    """The finished translations of a file. Each must keep the placeholders of its message."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        catalogue = read_po(io.StringIO(text), abort_invalid=True)
    except OSError as error:
        raise SpecError(f"The catalogue {path} cannot be read: {error.strerror}.") from None
    except (PoFileError, ValueError, LookupError) as error:
        raise SpecError(f"The catalogue {path} is not a .po file in UTF-8: {error}.") from None
    catalogue.charset, catalogue.locale = "utf-8", language
    for entry in list(catalogue):
        if not entry.id:  # the header
            continue
        if entry.fuzzy or not any(_forms(entry.string)):
            catalogue.delete(entry.id, entry.context)
        else:
            _require_placeholders(entry, path, domain)
    return catalogue


def _require_placeholders(entry: Message, path: Path, domain: TextDomain) -> None:
    source = _template(domain).get(entry.id, entry.context)
    if source is None or _forms(source.id) != _forms(entry.id):
        remedy = f"Copy the msgid exactly from {TEMPLATES[domain]}."
        for other in TEMPLATES:
            if other != domain and entry.id in _template(other):
                remedy = f"It belongs in a catalogue that is added with domain={other!r}."
        raise SpecError(
            f"The catalogue {path} translates {entry.id!r}, which is no message of recopt's "
            f"{domain}. {remedy}"
        )
    wanted = _placeholders(_forms(source.id)[-1])
    optional = {"{count}"} if entry.pluralizable else set()  # a form may say "one" in a word
    for form in _forms(entry.string):
        if not form:
            raise SpecError(f"The catalogue {path} lacks a plural form of {entry.id!r}. Add it.")
        if _placeholders(form) | optional != wanted | optional:
            raise SpecError(
                f"In the catalogue {path}, {form!r} must have the placeholders of its message: "
                f"{', '.join(sorted(wanted)) or 'none'}."
            )


def _forms(text: str | Iterable[str] | None) -> tuple[str, ...]:
    return (text or "",) if isinstance(text, str | None) else tuple(text)


def _placeholders(text: str) -> set[str]:
    """Each placeholder as it is written, so that one with a format matches no plain one."""
    try:
        parsed = list(Formatter().parse(text))
    except ValueError:
        return {"a lone brace"}
    return {
        f"{{{name}{conversion or ''}{form}}}"
        for _, name, form, conversion in parsed
        if name is not None
    }
