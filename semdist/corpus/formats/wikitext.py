"""Wikitext to the prose that a reader sees, in time linear in its length.

Each pass is linear: patterns cannot run past the next opening of their own kind, and brackets are
paired once, with a stack, and then entered only to a fixed depth. A pattern that starts with a
literal is found several times as fast as one that starts with a choice, so most do.
"""

import html
import re
from bisect import bisect_left
from collections.abc import Callable, Collection
from functools import lru_cache, partial
from itertools import dropwhile
from typing import Any, NamedTuple

from semdist.corpus.formats import templates
from semdist.corpus.formats.variants import choose_variants

# Raise it whenever the same wikitext would give other prose. Only dumps are then read again.
VERSION = 2

_MAX_DEPTH = 8
# Stands where a reference or template was, so that its neighbours do not fuse into one word.
_GAP = "\x01"
# Stands for a formula or an unknown template, and becomes _HOLE if it is part of a sentence.
_UNKNOWN, _HOLE = "\x02", "\x03"
_INLINE_OPAQUE = ("math", "chem", "ce", "code")

_OPAQUE = (
    "ref|references|math|chem|ce|gallery|imagemap|timeline|score|graph|hiero|syntaxhighlight|"
    "source|pre|code|templatedata|templatestyles|includeonly|inputbox|categorytree|mapframe|"
    "maplink|indicator|style|script|nowiki"
)
_HTML = (
    "a|abbr|b|bdi|bdo|big|cite|data|del|dfn|em|font|i|ins|kbd|mark|noinclude|onlyinclude|q|rb|rp|"
    "rt|ruby|s|samp|section|small|span|strike|strong|sub|sup|time|tt|u|var|wbr"
)
_BLOCKS = r"blockquote|br|caption|center|d[dlt]|div|h[1-6r]|li|[ou]l|p|poem|t[dhr]|table|tbody"
_ATTRIBUTES = r"(?:[\s/][^<>]*+)?>"

# The first choice is a shortcut for most references: those that hold no other tag.
_COMMENT_OR_OPAQUE = re.compile(
    rf"<(?:(?-i:(ref(?: [^<>]*+(?<![/ ]))?>[^<]*+</ref>))|!--|({_OPAQUE}){_ATTRIBUTES})",
    re.IGNORECASE | re.ASCII,
)
_NEXT_OF_KIND = {
    name: re.compile(rf"<(/?){name}{_ATTRIBUTES}(?<!/>)(?<!/ >)", re.IGNORECASE)
    for name in _OPAQUE.split("|")
}
_LITERAL = {ord(mark): f"&#{ord(mark)};" for mark in "[]{}|<>'=*_!:"}
_BRACES = re.compile(r"\{\{(?<!-\{\{(?=\{))()"), re.compile(r"\}\}")
_TEMPLATE_NAME = re.compile(r"\s*+(?i:template:)?([^|:{}]{1,40}+)\s*+(?:[|:]|(?=\}\}))")
_TABLES = re.compile(r"\n[ \t:]*+(?:\{\|()|\|\})"), re.compile(r"<(?:table\b[^<>]*+>()|/table>)")
_BRACKETS = re.compile(r"\[\[()"), re.compile(r"\]\]")
_PLAIN_LINK = re.compile(r"\[\[(?:[^\[\]|:\n]*+\||(?=[^\[\]|:\n]*+\]))([^\[\]|\n]++)\]\]")
_SCHEME = r"(?:(?:https?|ftps?|ircs?)://|//|mailto:|news:)"
_EXTERNAL_LINK = re.compile(rf"\[{_SCHEME}[^\s\[\]]*+ ?([^\[\]\n]*+)\]", re.IGNORECASE)
_URL_AFTER_SCHEME = re.compile(
    r"://(?:(?<=https...)|(?<=http...)|(?<=ftp...))[^\s<>\[\]]*[^\s<>\[\].,;:!?)]"
)
_MEDIA_FILE = re.compile(
    r"(?i)\.(?:jpe?g|png|svg|gif|tiff?|webp|xcf|og[gav]|opus|webm|wav|mp3|flac|midi?|pdf|djvu)\s*$"
)
_TABLE_END = re.compile(r"\n\{\{(?i:end|s-end|!\))\}\}")
_LANGUAGE_PREFIX = re.compile(r"[a-z]{2,3}(?:-[a-z]+)*|simple")
_CANONICAL_HIDDEN = ("file", "image", "media", "category")
# Wikimedia's other projects, and the namespaces that every wiki knows by their English names.
_KNOWN_PREFIX = re.compile(
    r"[bcdmnqsvw]|wikt|voy|commons|meta|species|mw|wp|wiktionary|"
    r"wiki(?:books|data|news|pedia|quote|source|species|versity|voyage)|"
    r"help|mediawiki|portal|project|special|talk|template|user"
)
_LEADING_PREFIX = re.compile(r":[^\s\d:]++:\S")
_REST_OF_TEMPLATE = re.compile(r"[^\n]*+(?:\n[ \t]*+\|[^\n]*+)*+")
_REST_OF_LINE = re.compile(r"[^\n]*+")
_REST_OF_LINK = re.compile(r"[^\[\]|:\n]*+(?::\S[^\n]*+|\|)|")

_HEADING = r"=[^\n]*=[ \t]*+(?=\n)"
# Rows outlive their table where a template opened or closed it.
_TABLE_ROW = r"[ \t]*+(?:[|!]|\{\|)[^\n]*+"
_TIDYING: list[tuple[re.Pattern[str], Any]] = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (rf"\n(?:{_HEADING}|{_TABLE_ROW}|-{{4,}}+)", "\n\n"),
        (r"\n[ \t]*+[*#:;][*#:; \t]*+([^\n]*+)", lambda item: f"\n\n{item[1]}\n"),
        (r"<sup>(?<=\d<sup>)(?=[-−\d])", " "),
        (rf"</?(?i:{_BLOCKS}){_ATTRIBUTES}", "\n\n"),
        (rf"</?(?i:{_HTML}|{_OPAQUE}){_ATTRIBUTES}", ""),
        (r"</?[A-Za-z][\w-]*+(?:\s++[\w-]++=[^<>\n]*+|\s*+/)?>", " "),
        # The third mark after italics is an apostrophe.
        (r"''(?<!''')([^'\n]++)'''(?=s[ ,.])", r"\1&#39;"),
        # So is the first of four, or of three that open italics after an elided word.
        (r"'''(?<=\w''')(?:'(?=\w)|(?=\w[^'\n]*+(?<! )''(?!')))", "&#39;"),
        (r"''+", ""),
        (r"__[^\W\da-z_]++(?:_[^\W\da-z_]++)*+__", ""),
    )
]
# Brackets that held only a pronunciation, or began with one.
_EMPTY_BRACKETS = re.compile(r"\([ ,;]*+\)")
_BRACKET_START = re.compile(r"\([ ,;]++")
# A preformatted line, and a poem.
_FIXED_LINES = re.compile(r"\n [^\n]*+"), re.compile(r"<poem\b(?s:(?!</?poem).)*+")
_LINE_OF_NOTES = re.compile(rf"\n{_GAP}[{_GAP} ]*+(?=\n)")
_BLANK_LINES = re.compile(r"\n[^\S\n]*+\n\s*+")
# After a word and a space or an elision, or as the subject. What clings to a word is a footnote.
_IN_SENTENCE = re.compile(
    rf"{_UNKNOWN}(?! ?\n)(?:(?<=[\w,;\]'] .)|(?<=\w['’].)"
    r"|(?:(?<=\n.)|(?<=[.!?] .))(?= [a-zà-ÿа-я]))"
)
_SENTENCE_FROM_HOLE = re.compile(rf"{_HOLE}(?:[^.!?\n]++|[.!?](?! ))*+")
_ENTITY = re.compile(r"&(?:#\d{1,7}|#[xX][\da-fA-F]{1,6}|\w{2,31});")
_GAP_BEFORE_WORD = re.compile(rf"{_GAP}(?=\w)")
_SPACES = re.compile("  +")


class Prose(NamedTuple):
    text: str
    """One paragraph or list item to a line."""
    holes: int
    """How many of its sentences lack what a formula or an unknown template would print."""


def strip_wikitext(text: str, hidden: Collection[str] = (), language: str | None = None) -> Prose:
    """The prose of a page.

    hidden: the wiki's own lower-case names for its file and category namespaces.
    language: the wiki's, which decides what its templates and conversion markup mean.
    """
    language = language and language.partition("-")[0]
    # Variants may lie in a template's arguments, and templates in a variant.
    text = choose_variants(_drop_opaque(f"\n{text}\n"), language)
    text = _TABLE_END.sub("\n|}", text)
    text = _rewrite(text, _BRACES, partial(_template, language), _REST_OF_TEMPLATE)
    text = _LINE_OF_NOTES.sub("", choose_variants(text, language))
    for pattern in _FIXED_LINES:
        text = pattern.sub(lambda lines: lines[0].replace("\n", "\n\n") + "\n", text)
    text = _IN_SENTENCE.sub(_HOLE, text).replace(_UNKNOWN, _GAP)
    text = _GAP_BEFORE_WORD.sub(" ", text).replace(_GAP, "")
    text = _rewrite(text, _TABLES, lambda *_: "\n\n", _REST_OF_LINE)
    # Splitting on a pattern keeps its group, and is much faster than substituting it.
    text = "".join(_PLAIN_LINK.split(text))
    text = "".join(_EXTERNAL_LINK.split(text))
    text = _rewrite(text, _BRACKETS, partial(_link, hidden), _REST_OF_LINK)
    text = _drop_urls(text) + "\n"
    for pattern, replacement in _TIDYING:
        text = pattern.sub(replacement, text)
    text = "\n".join(lines.replace("\n", " ").strip() for lines in _BLANK_LINES.split(text))
    holes = len(_SENTENCE_FROM_HOLE.findall(text))
    text = _BRACKET_START.sub("(", _EMPTY_BRACKETS.sub("", text.replace(_HOLE, " ")))
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    return Prose(_SPACES.sub(" ", text).strip(), holes)


def _drop_opaque(text: str) -> str:
    """Remove comments and the elements whose content is not wikitext, such as references."""
    kept, position = [], 0
    last_comment_end = text.rfind("-->")
    while opening := _COMMENT_OR_OPAQUE.search(text, position):
        kept.append(text[position : opening.start()])
        position = opening.end()
        if opening.lastindex == 1:
            kept.append(_GAP)
            continue
        name = (opening[2] or "").lower()
        if not name:
            closed = position <= last_comment_end
            position = text.find("-->", position) + 3 if closed else text.find("\n", position)
            # A comment on a line of its own leaves no blank line, so it ends no paragraph.
            if text[opening.start() - 1] == "\n" and text.startswith("\n", position, -1):
                position += 1
            continue
        if not opening[0].endswith(("/>", "/ >")):
            following = _NEXT_OF_KIND[name].search(text, position)
            if following and following[1]:
                if name == "nowiki":
                    kept.append(text[position : following.start()].translate(_LITERAL))
                position = following.end()
            elif name != "nowiki":
                # An element that is never closed takes only the rest of its line.
                limit = following.start() if following else len(text)
                line_end = text.find("\n", position, limit)
                position = limit if line_end < 0 else line_end
        if name != "nowiki":
            kept.append(_UNKNOWN if name in _INLINE_OPAQUE else _GAP)
    return "".join(kept) + text[position:]


def _drop_urls(text: str) -> str:
    *before, last = _URL_AFTER_SCHEME.split(text)
    schemes = "https", "http", "ftp"
    return "".join(t.removesuffix(next(filter(t.endswith, schemes))) for t in before) + last


def _rewrite(
    text: str,
    brackets: tuple[re.Pattern[str], ...],
    show: Callable[[str, int, int, Callable[[int], str]], str],
    unclosed: re.Pattern[str],
) -> str:
    """Replace each pair of brackets with `show(text, start, end, rewritten_from)`.

    In `brackets` only openings match a group. `start` and `end` span what a pair holds, and
    `rewritten_from(position)` gives it from there on with inner pairs replaced. An opening that
    is never closed goes, with as much after it as `unclosed` matches.
    """
    marks = [mark for pattern in brackets for mark in pattern.finditer(text)]
    marks.sort(key=re.Match.start)
    starts = [*map(re.Match.start, marks), len(text)]
    ends = list(map(re.Match.end, marks))
    closings, stack = [0] * len(marks), []
    for i, mark in enumerate(marks):
        if mark.lastindex:
            stack.append(i)
        elif stack:
            closings[stack.pop()] = i

    def rewritten(depth: int, end: int, position: int) -> str:
        kept = []
        i = bisect_left(starts, position)
        while starts[i] < end:
            kept.append(text[position : starts[i]])
            position = ends[i]
            if closing := closings[i]:
                if depth < _MAX_DEPTH:
                    inner = partial(rewritten, depth + 1, starts[closing])
                    kept.append(show(text, position, starts[closing], inner))
                position, i = ends[closing], closing + 1
                continue
            if marks[i].lastindex and (rest := unclosed.match(text, position, end)):
                position = rest.end()
            i = bisect_left(starts, position)
        return "".join(kept) + text[position:end]

    return rewritten(0, len(text), 0)


def _template(
    language: str | None, text: str, start: int, _end: int, rewritten_from: Callable[[int], str]
) -> str:
    if not (opening := _TEMPLATE_NAME.match(text, start)):
        return _UNKNOWN
    name, form = _name_and_form(opening[1], language)
    if form is None:
        return _UNKNOWN
    return (templates.expand(form, name, rewritten_from(opening.end())) if form else "") or _GAP


@lru_cache(maxsize=4096)
def _name_and_form(written: str, language: str | None) -> tuple[str, templates.Form | None]:
    name = written.strip().replace("_", " ")
    return name, templates.find_form(name.lower(), language)


def _link(
    hidden: Collection[str], text: str, start: int, end: int, rewritten_from: Callable[[int], str]
) -> str:
    bar = text.find("|", start, end)
    target = text[start : end if bar < 0 else bar].strip()
    prefix, colon, name = target.partition(":")
    if colon and prefix:
        namespace = prefix.strip().lower().replace("_", " ")
        # The header lists no aliases, such as the German "Bild", so a file's suffix counts too.
        if namespace in hidden or namespace in _CANONICAL_HIDDEN or _MEDIA_FILE.search(name):
            return " "
        if bar < 0 and _LANGUAGE_PREFIX.fullmatch(prefix):
            return ""
    if 0 <= bar < end - 1:
        return rewritten_from(bar + 1)
    if "[" in target:
        return rewritten_from(start)
    return _title(target)


def _title(target: str) -> str:
    """A link's target, less the wiki or namespace that it is in. Titles have colons too."""
    *prefixes, last = target.split(":")
    # After a leading colon comes a wiki or a namespace, which may have a local name.
    first = 2 if _LEADING_PREFIX.match(target) else 0
    return ":".join([*dropwhile(_is_prefix, prefixes[first:]), last])


def _is_prefix(prefix: str) -> bool:
    known = _KNOWN_PREFIX.fullmatch(prefix.strip().lower()) or _LANGUAGE_PREFIX.fullmatch(prefix)
    return not prefix or bool(known)
