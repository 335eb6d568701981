"""The settings that decide how corpus files become tokens."""

import os
import re
from functools import cache
from typing import Annotated, Any, Literal

from fsspec.utils import glob_translate
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveInt,
    ValidationInfo,
    field_validator,
)

from semdist.corpus.names import path_pattern
from semdist.files.locations import resolve
from semdist.settings import Settings

Format = Literal[
    "wikipedia",
    "wikiextractor",
    "trees",
    "conllu",
    "vertical",
    "tagged",
    "subtitles",
    "parquet",
    "jsonl",
    "csv",
    "tsv",
    "text",
]
DocumentUnit = Literal["line", "paragraph", "file"]


def _text_encoding(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise ValueError(
            f"'{encoding}' is not a text encoding. Use one such as 'utf-8' or 'cp1252'."
        ) from None
    return encoding


Encoding = Annotated[str, AfterValidator(_text_encoding)]


def listed(value: Any) -> Any:
    """One string may stand for a list of one."""
    return [value] if isinstance(value, str) else value


@cache
def _path_ending(glob: str) -> re.Pattern[str]:
    """Matches a path whose last parts are `glob`, taken as a pattern or literally."""
    glob = re.sub(r"^(\.{0,2}/)+|/+$", "", os.path.expanduser(glob))
    return re.compile(rf"(^|/)({glob_translate(glob)}|{re.escape(glob)}\Z)")


def _glob(glob: str) -> str:
    _path_ending(glob)
    return glob


Glob = Annotated[str, Field(min_length=1), AfterValidator(_glob)]


class ReadingSettings(Settings):
    """How files are recognised, decoded and tokenised."""

    exclude: Annotated[list[Glob], BeforeValidator(listed)] = Field(default_factory=list)
    """Globs of files and folders that are no corpus text, at any depth and in archives too."""
    path_fields: str | None = None
    """The end of each file's path, with its fields in braces, such as "{year}_{speaker}.txt"."""
    format: Format | None = None
    """The format of every file. By default each is recognised by its content."""
    language: str | None = None
    """A code such as "de", which picks stop words and sentence rules.

    By default the dumps' own, else `tokenizer`'s, else "en". Required if the dumps disagree,
    or if the text is plainly not English. `semdist init` writes it.
    """
    lowercase: bool = True
    """Whether tokens are lower-cased."""
    numbers: Literal["keep", "replace"] = "keep"
    """With "replace", 3.14 and 1990-91, but not 2nd, become the token `<NUM>`."""
    punctuation: Literal["drop", "keep"] = "drop"
    """With "keep", each mark and symbol is a token, and curly and Penn quotes become straight."""
    encoding: Encoding = "utf-8"
    """The encoding of all files but dumps and Parquet, which declare their own. A BOM is fine."""
    text_column: str | PositiveInt = "text"
    """The column or key that holds the text; or its number, in a table without a header."""
    document: DocumentUnit = "paragraph"
    """What one document is in plain text. A paragraph is the text between blank lines."""
    wrapped: bool | None = None
    """Whether sentences run on over single line breaks, in plain text and tables.

    By default they do in each file or row that is hard-wrapped prose.
    """
    clitics: bool | None = None
    """Whether "didn't" is read as "did n't", and "l'eau" as "l eau".

    By default, only in French, Italian and Catalan, and in a corpus with a treebank.
    """
    tokenizer: str | None = None
    """A spaCy language such as "ja", or "whitespace" for text that is tokenised already."""
    parser: str | None = None
    """A spaCy pipeline's folder, or package such as "en_core_web_sm". It adds dependencies."""

    def excludes(self, url: str, root: str) -> bool:
        """Whether `exclude` matches a file, or one of the folders from `root` down to it."""
        ends = (found.start() for found in re.finditer("/|$", url))
        paths = [url[:end] for end in ends if root in url[:end]]
        return any(_path_ending(glob).search(path) for glob in self.exclude for path in paths)

    @field_validator("path_fields")
    @classmethod
    def _pattern(cls, pattern: str | None) -> str | None:
        if pattern is not None:
            path_pattern(pattern)
        return pattern

    @field_validator("tokenizer")
    @classmethod
    def _splitter(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[a-z]{2,3}|whitespace", name.lower()):
            raise ValueError(f"'{name}' is neither 'whitespace' nor a language code such as 'ja'.")
        return name and name.lower()

    @field_validator("parser")
    @classmethod
    def _pipeline(cls, name: str | None, info: ValidationInfo) -> str | None:
        return name if name is None or name.isidentifier() else resolve(name, info.context)

    @field_validator("language")
    @classmethod
    def _language_code(cls, language: str | None) -> str | None:
        if language is None:
            return None
        if not re.fullmatch(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]+)*", language):
            raise ValueError(f"'{language}' is not a language code. Use one such as 'en' or 'de'.")
        return language.lower().replace("_", "-")
