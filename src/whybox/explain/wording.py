"""The `reasons` section of the config: codes and wording for the features, as they are told to a person."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from whybox.core.settings import Settings
from whybox.core.stored import stored

MAX_CODE_LENGTH, MAX_TEXT_LENGTH = 40, 500
_TEXTS = ("text", "raises", "lowers")


def _written_as_text(code: Any) -> Any:
    if not isinstance(code, str):  # YAML has read 01 as 1, and 1.10 as 1.1
        raise ValueError(
            f"a code is text, not {code!r}. Put a number in quotes, as in '01', so that it stays as written."
        )
    return code


def _code(code: str) -> str:
    if not 0 < len(code) <= MAX_CODE_LENGTH or code != code.strip() or not code.isprintable():
        raise ValueError(f"{code[:80]!r} is no code. Give 1 to {MAX_CODE_LENGTH} characters on one line, such as R12.")
    return code


def _one_line(text: str) -> str:
    line = " ".join(text.split())
    if not 0 < len(line) <= MAX_TEXT_LENGTH or not line.isprintable():
        raise ValueError(f"give 1 to {MAX_TEXT_LENGTH} printable characters, not {line[:80]!r}.")
    return line


Code = Annotated[str, BeforeValidator(_written_as_text), AfterValidator(_code)]
Line = Annotated[str, AfterValidator(_one_line)]


@stored("wording")
class Wording(Settings):
    code: Code | None = Field(default=None, description="Columns that share a code are one reason.")
    text: Line | None = Field(default=None, description="The reason in words. Default: the column with its value.")
    raises: Line | None = Field(default=None, description="In place of `text`, where it raises the prediction.")
    lowers: Line | None = Field(default=None, description="In place of `text`, where it lowers the prediction.")
    omit: bool = Field(default=False, description="Never give this column as a reason.")

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        if self.omit == any(getattr(self, key) for key in ("code", *_TEXTS)):
            raise ValueError("give a `code` or a `text`, as in {code: R12, text: Debt is high}; or else `omit: true`.")
        return self


def consistent(wordings: dict[str, Wording]) -> dict[str, Wording]:
    """Raises ValueError where one code has two wordings."""
    first: dict[tuple[str, str], tuple[str, str]] = {}
    for name, wording in wordings.items():
        for key in _TEXTS:
            if wording.code and (text := getattr(wording, key)):
                other, earlier = first.setdefault((wording.code, key), (name, text))
                if text != earlier:
                    raise ValueError(
                        f"{other!r} and {name!r} share the code {wording.code!r}, which makes them one reason, but "
                        f"differ in `{key}`. Word it once, or give them different codes."
                    )
    return wordings


Wordings = Annotated[dict[str, Wording], AfterValidator(consistent)]


class Reason(NamedTuple):
    """What can be given as a reason: one feature, or several that share a code."""

    name: str
    positions: tuple[int, ...]  # among the features
    code: str | None
    texts: tuple[str | None, str | None]  # where it raises, and where it lowers


def possible_reasons(features: Sequence[str], wordings: Mapping[str, Wording]) -> list[Reason]:
    groups: dict[str | int, list[int]] = {}
    for position, name in enumerate(features):
        wording = wordings.get(name)
        if not (wording and wording.omit):
            groups.setdefault((wording and wording.code) or position, []).append(position)
    found = []
    for key, positions in groups.items():
        names, code = [features[position] for position in positions], key if isinstance(key, str) else None
        # A column that is no feature of this version may hold the wording of its code.
        own = [one for name, one in wordings.items() if name in names or (code and one.code == code)]
        text, raises, lowers = (next(filter(None, (getattr(one, key) for one in own)), None) for key in _TEXTS)
        found.append(Reason(" + ".join(names), tuple(positions), code, (raises or text, lowers or text)))
    return found
