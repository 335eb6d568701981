"""What the inline templates of the larger wikis print, by language.

A form such as "{text|1} m" prints the first of those arguments that is given. `0` is the template's
name, and `*` all its unnamed arguments. A form prints nothing if it finds no argument, unless an
empty choice, as in "c. {1|}", allows that. The empty form is for footnotes, flags and the like,
which are no part of a sentence.
"""

import re
from collections.abc import Callable
from functools import partial
from itertools import pairwise

Arguments = dict[str, str]
Form = str | Callable[[Arguments], str]

_BAR_OR_LINK = re.compile(r"\[\[[^\[\]]*+\]\]|(\|)")
_NAMED = re.compile(r"\s*+([\w –-]++)=")
_FIELD = re.compile(r"\{([^{}]+)\}")
_POWER = re.compile(r" (?=[-−]?[1-4](?: |$))(?<=[^\W\d] )")
_DATE_STYLES = {"dmy", "mdy", "ymd", "iso", "none"}
_RANGE_WORDS = {"-", "–", "to", "to(-)", "and", "and(-)", "or", "by", "x", "×", "+/-", "a", "e"}
_MONTHS = {
    "en": "January February March April May June July August September October November December",
    "de": "Januar Februar März April Mai Juni Juli August September Oktober November Dezember",
    "es": "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre "
    "diciembre",
    "fr": "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "it": "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre "
    "dicembre",
    "pt": "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro "
    "dezembro",
    "ru": "января февраля марта апреля мая июня июля августа сентября октября ноября декабря",
}
# The last argument of a French date may only aim its link: "en France", "au cinéma".
_LINK_TOPIC = re.compile(r"(?:en|aux?|dans|à) ")
_BLOCK = "\n\n{text|quote|texto|testo|tekst|текст|treść|citação|1}\n\n"


def find_form(name: str, language: str | None) -> Form | None:
    """The form of the template of this lower-case name, or None if it is not known.

    Wikis borrow each other's templates, so other languages are tried after a wiki's own and
    English. Short names are not, since those mean something else on every wiki: Italian `W` and
    `U` are notices, and English ones print a word.
    """
    for code in (language or "en", *_FORMS):
        form = _FORMS.get(code, {}).get(name)
        short = len(name) == 1 and name.isalpha() if code == "en" else len(name) <= 3
        doubtful = short and name.isascii() and language not in (None, code)
        if form == "" or (form and not doubtful):
            return form
    for wiki, pattern, form in _SERIES:
        if wiki in (None, language) and re.fullmatch(pattern, name):
            return form
    return None


def expand(form: Form, name: str, text: str) -> str:
    """What a template prints, given its arguments as "a|k=b|[[c|d]]"."""
    arguments = _parse_arguments(text)
    if callable(form):
        return form(arguments)
    arguments["0"] = name
    if "*" in form:
        arguments["*"] = " ".join(_positional(arguments))
    return _fill(form, arguments)


def _parse_arguments(text: str) -> Arguments:
    """Arguments by lower-case name or, from "1", by position."""
    if "[[" in text:
        bars = [match.start() for match in _BAR_OR_LINK.finditer(text) if match[1]]
        parts = [text[start + 1 : end] for start, end in pairwise([-1, *bars, len(text)])]
    else:
        parts = text.split("|")
    arguments, position = {}, 0
    for part in parts:
        if "=" in part and (named := _NAMED.match(part)):
            arguments[named[1].strip().lower()] = part[named.end() :].strip()
        else:
            position += 1
            arguments[str(position)] = part.strip()
    return arguments


def _fill(form: str, arguments: Arguments) -> str:
    parts = _FIELD.split(form)
    values = [next(filter(None, map(arguments.get, keys.split("|"))), "") for keys in parts[1::2]]
    if values and not any(values) and "|}" not in form:
        return ""
    parts[1::2] = values
    # A missing last argument must leave no space before the sentence's own punctuation.
    return "".join(parts).rstrip(" ") if form.endswith("}") else "".join(parts)


def _positional(arguments: Arguments) -> list[str]:
    return [value for key, value in arguments.items() if key.isdigit() and key != "0" and value]


def _joined(arguments: Arguments) -> str:
    return "".join(_positional(arguments))


def _measure(arguments: Arguments) -> str:
    """The quantity as given, without its conversion: "7 km", "3 to 5 kg", "6 ft 2 in"."""
    values = _positional(arguments)
    end = 2
    while end + 1 < len(values) and (values[end - 1] in _RANGE_WORDS or values[end][0].isdigit()):
        end += 2
    return " ".join(values[:end]).replace("(-)", "")


def _quantity(arguments: Arguments) -> str:
    """A number or a range, with units whose powers are arguments too: "5 à 7 km2"."""
    number, *units = _positional(arguments) or [""]
    ends = [f"{word} {arguments[word]}" for word in ("à", "et", "ou", "–") if word in arguments]
    return " ".join([number, *ends, _POWER.sub("", " ".join(units))]).strip()


def _fraction(arguments: Arguments) -> str:
    values = _positional(arguments)
    return " ".join([*values[:-2], "/".join(["1", *values][-2:])])


def _date(arguments: Arguments, language: str = "en") -> str:
    """A date with its month's name. English templates take the year first, and others the day."""
    day, month, year = (arguments.get(key, "") for key in ("321" if language == "en" else "123"))
    names = {str(number): name for number, name in enumerate(_MONTHS[language].split(), 1)}
    parts = (day, names.get(month.lstrip("0"), month), year)
    between = " de " if language in ("es", "pt") else " "
    return between.join(part for part in parts if part and not _LINK_TOPIC.match(part))


def _in_order(arguments: Arguments) -> str:
    return " ".join(value for value in _positional(arguments) if value.lower() not in _DATE_STYLES)


def _as_of(arguments: Arguments) -> str:
    opening = "Since" if arguments.get("since") else "As of"
    opening = "" if arguments.get("bare") else opening.lower() if arguments.get("lc") else opening
    return arguments.get("alt") or f"{opening} {_date(arguments)}"


def _spanish_century(arguments: Arguments) -> str:
    word = {"s": "siglo", "S": "Siglo"}.get(arguments.get("3", ""), "")
    era = {"a": "a. C.", "d": "d. C."}.get(arguments.get("2", ""), "")
    return f"{word} {arguments.get('1', '')} {era}".strip()


def _french_century(arguments: Arguments) -> str:
    numeral = arguments.get("1", "")
    return f"{numeral}{'er' if numeral == 'I' else 'e'} siècle"


def _french_centuries(arguments: Arguments) -> str:
    numerals = (f"{value}e" for value in _positional(arguments) if value not in ("e", "er"))
    return f"{' et '.join(numerals)} siècles"


def _italian_biography(arguments: Arguments) -> str:
    """The first sentence of an article on a person."""
    birth, death = (
        _fill(f"{{luogo{event}}}, {{giornomese{event}}} {{anno{event}}}", arguments)
        for event in ("nascita", "morte")
    )
    callings = filter(None, map(arguments.get, ("attività", "attività2", "attività3")))
    calling = f"{' e '.join(callings)} {arguments.get('nazionalità', '')}".strip()
    article = "uno" if re.match("s[^aeiou]|z|ps", calling) else "un"
    verbs = ("è una", "è stata una")
    if arguments.get("sesso") != "F":
        verbs = (f"è {article}", f"è stato {article}")
    rest = arguments.get("fineincipit") or (
        f"{verbs[bool(death)]} {calling} {arguments.get('postnazionalità', '')}".strip() + "."
    )
    life = " – ".join(filter(None, (birth, death)))
    return f"{_fill('{nome} {cognome}', arguments)} ({life}) {rest}"


_TABLE: dict[str, dict[str, Form]] = {
    # With MediaWiki's own functions.
    "en": {
        "convert, cvt": _measure,
        "val": "{*} {u|ul}",
        "date, dts, nb, num": _in_order,
        "frac, sfrac, fraction": _fraction,
        "as of, asof": _as_of,
        "birth date, death date, birth date and age, death date and age, start date, end date, "
        "start date and age, bda, dob": _date,
        "quote, blockquote, block quote, quotation, cquote, quote box, quotebox, quote frame, "
        "poem quote, poemquote, pull quote, bquote, block indent": _BLOCK,
        "formatnum, lc, uc, lcfirst, ucfirst, #formatdate, #dateformat, nts, format price, "
        "formatprice, nowrap, no wrap, nobr, nobreak, avoid wrap, small, smaller, big, larger, "
        "large, em, strong, var, sc, smallcaps, small caps, nobold, noitalic, u, underline, sub, "
        "sup, center, tt, mono, kbd, samp, math, mvar, abbr, tooltip, linktext, nihongo2, "
        "ruby, vanchor, visible anchor, flag, flagcountry, flagu, keypress, "
        "key press, sic, notatypo, not a typo, as written, proper name, citation needed span, "
        "cn span, clarify span, chem2, unicode, polytonic, angbr, angle bracket, vr, gloss, gli, "
        "railgauge, track gauge, annotated link, section link, slink, oldstyledateny, text, "
        "currency, jpy, cny, cad, aud, a$, nz$, hk$, usd, us$, us dollar, gbp, eur, euro, inr, "
        "inrconvert, chf, sek, nok, dkk, ¥, £, €, solar mass, solar radius, "
        "solar luminosity": "{text|1}",
        "nihongo, nihongo3, nihongo4": "{1|3|2}",
        "ill, illm, interlanguage link, interlanguage link multi": "{lt|1}",
        "rquote, lang, langx, wikt-lang, script, color, colour, font color, native name": (
            "{text|2}"
        ),
        "transl, translit, transliteration, l, m": "{3|2}",
        "w, wikt, resize": "{2|1}",
        "zh, lang-zh": "{c|s|t|p|1}",
        "oldstyledate, mp, mpl, bibleverse, bibleref, bibleref2, ship": "{1} {2}",
        "uss, usns, uscgc, usat, hms, hmas, hmcs, hmnzs, hmy, rms, sms, ss, mv, ms, rv, ins, née, "
        "nee, born, lit, aka, a.k.a.": "{0} {1}",
        "sclass, sclass2": "{1}-class {2}",
        "bce, bc, ce": "{1} {0}",
        "ad": "AD {1}",
        "circa, c., ca.": "c. {1|}",
        "floruit, fl., fl": "fl. {1|}",
        "reign, r.": "r. {1}–{2}",
        "dash year, year range": "{1}–{2}",
        "nuclide": "{1}-{2}",
        "harvtxt": "{*}",
        "mya, ma": "{1} million years ago",
        "chem": _joined,
        "co2, h2o, tex, latex, etc.": "{0}",
        "ndash, en dash, endash, --": "–",
        "mdash, mdashb, em dash, emdash": "—",
        "snd, spnd, snds, spaced ndash, spaced en dash, dash": " – ",
        "nbsp, nbs, sp, space, spaces, thinsp, hairsp, ·, dot": " ",
        "nbh, nbhyph": "-",
        "shy, zwj, wbr": "&shy;",
        "'": "&#39;",
        "'s": "&#39;s",
        "=": "&#61;",
        "!": "|",
        "#tag, r, rp, refn, ref, note, notetag, cn, fact, citation needed, clarify, who, whom, "
        "by whom, when, where, which, why, dubious, failed verification, better source needed, "
        "page needed, dead link, webarchive, anchor, isbn, issn, oclc, doi, in lang, flagicon, "
        "respell, audio, extinct": "",
    },
    "de": {
        "zitat": _BLOCK,
        '"': " {text|1} ",
        "höhe": "{1} m",
        "kapitälchen, polytonisch, formnum, formatzahl, zahl, kursiv": "{1}",
        "person": "{*}",
        "datum": partial(_date, language="de"),
        "b, bibel": "{1} {2},{3}",
        "bruch": _fraction,
        "nnbsp": " ",
        "anker, fn, webarchiv, toter link": "",
    },
    "es": {
        "cita": _BLOCK,
        "convertir": _measure,
        "unidad": _quantity,
        "siglo": _spanish_century,
        "fecha, fecha de inicio": partial(_date, language="es"),
        "versalita, versalitas, pequeño, formato, cita requerida, cr, demostrar": "{1}",
        "enlace interlingüístico": "{lt|1}",
        "ac": "{1} a. C.",
        "dc": "{1} d. C.",
        "esd": " {1|}&#32;",
        "bandera, enlace roto, actualizar, aclarar, quién, cuándo": "",
    },
    "fr": {
        "citation bloc": _BLOCK,
        "citation": " {1} ",
        "citation étrangère": " {2|1} ",
        "incise": " – {1} – ",
        "unité, unité/2, nombre, nb, nbr, tmp, température": _quantity,
        "conversion": _measure,
        "date, date-, date de naissance, date de décès, date sport, date rapide": partial(
            _date, language="fr"
        ),
        "siècle, s, s-, sap, sap-": _french_century,
        "sp, sp-": "{1}e {3} {4}e siècle",
        "%": "{1|} %",
        "-s, -s-": "{1}e siècle av. J.-C.",
        "s2, s2-": _french_centuries,
        "s mini, s mini-": "{1}e",
        "heure, heures": "{1} h {2}",
        "euro, euros": "{1|} €",
        "dollar, dollars": "{1|} $",
        "av jc, avjc, av. j.-c.": "{1|} av. J.-C.",
        "ap jc, apjc, ap. j.-c.": "{1|} ap. J.-C.",
        "n°, no, numéro, numéro avec majuscule": "n° {1|}",
        "p., mme, mlle, m., mgr, dr, pr, me, st, ste, e, er, re": "{0} {1}",
        "lien": "{texte|fr|1|trad}",
        "langue": "{texte|3|2}",
        "japonais, chinois, latin, grec ancien, anglais, allemand, petites capitales, pc, petit, "
        "abréviation, abréviation discrète, abrd, exp, ind, rom, rom-maj, romain, "
        "référence nécessaire, refnec, réf. nécessaire, référence souhaitée, refsou, "
        "référence insuffisante, passage évasif, pas clair, quand, qui, lesquels, style": "{1}",
        "nobr rom, noble, noble-, souverain2, souverain-": "{1}",
        "formule chimique, fchim": _joined,
        ",, drapeau, lien brisé, prononciation": "",
    },
    "it": {
        "citazione, quote": _BLOCK,
        "bio": _italian_biography,
        "converti": _measure,
        "m": "{1} {2}{3}{u|ul}",
        "frazione": _fraction,
        "ta, tutto attaccato, chiarire, senza fonte, sf, cn, citazione necessaria, maiuscoletto, "
        "numero, russo, cinese, arabo": "{1}",
        "colore": "{2}",
        "exp": "{1}×10 {2}",
        "data": partial(_date, language="it"),
        "passo biblico": "{1} {2}",
        "m s.l.m., mslm": "{1|} m s.l.m.",
        "cita, bandiera, lingue, link audio, collegamento interrotto": "",
    },
    "nl": {
        "citaat, cquote": _BLOCK,
        "breuk": _fraction,
        "kleinkapitaal, afkorting, polytonisch, bron?, feit, wie?, wanneer?": "{1}",
        "taal": "{2}",
        "dode link, vlag": "",
    },
    "pl": {
        "cytat": _BLOCK,
        "link-interwiki": "{tekst|pl|1}",
        "j, język, w języku": "{2}",
        "ułamek": _fraction,
        "fakt, kapitaliki, dopracować fragment": "{1}",
        "odn, u, flaga, martwy link": "",
    },
    "pt": {
        "citação, citação2, quote": _BLOCK,
        "converter": _measure,
        "fmtn": "{1} {2}",
        "séc, sec, século": "século {1}",
        "-séc, -sec": "século {1} a.C.",
        "ac": "{1} a.C.",
        "dc": "{1} d.C.",
        "pbpe, pepb, pbpe2, pepb2, japonês, versalete": "{1}",
        "ilc, link if exists": "{2|1}",
        "lknb": "{1} {2}",
        "nwrap": "{1} {2}–{3}",
        "langp, língua com nome": "{2}",
        "dtlink, dtext, data, dni, morte": partial(_date, language="pt"),
        "carece de fontes, nota de rodapé, harvref, ligação inativa": "",
    },
    "ru": {
        "цитата": _BLOCK,
        "начало цитаты, конец цитаты": "\n\n",
        "число, num": "{1} {2}",
        "дробь": _fraction,
        "нп, нп1, нп2, нп3, нп4, нп5, не переведено, не переведено 2, не переведено 3, "
        "не переведено 4, не переведено 5, iw": "{текст|надо|2|1}",
        "s, флагификация": "{1}",
        "нихонго, comment, комментарий, razr, разрядка, нет аи 2, нет источника 2": "{1}",
        "др, дс, дата, датарождения, датасмерти": partial(_date, language="ru"),
        "век": "{1} век",
        "год, г": "{1} год",
        "-": " — ",
        "ударение, удар": "{1|}\u0301",
        "нет аи, нет источника, уточнить, кто, когда, флаг, переход, недоступная ссылка": "",
    },
    "ja": {"仮リンク": "{label|1}", "読み仮名": "{1}"},
}
_FORMS = {
    language: {name: form for names, form in forms.items() for name in names.split(", ")}
    for language, forms in _TABLE.items()
}
# Templates that come in series: the language, if only one has them, their names and their form.
_SERIES: list[tuple[str | None, str, Form]] = [
    (None, r"(lang|langi|script|јез|link)[-/].+", "{text|1}"),
    # German for "in this language", as in frS.
    (
        None,
        r"(ar|cs|da|el|en|es|fa|fi|fr|grc|he|hu|it|ja|ko|la|nl|pl|pt|ro|ru|sv|tr|uk|zh)s",
        "{1}",
    ),
    ("pl", r"(ang|chiń|fr|gr|hiszp|jap|łac|niem|ros|ukr|wł)\.", "{0} {1}"),
    ("fr", r"(\d+|[ivx]+)(e|er|re|ère)s?( siècles?)?|\w+ ([ivx]+|ier)", "{0} {1}"),
    (None, r"(sfn|efn|harv|ref-|ipac-|ipa-).*|.+ (inline|needed)", ""),
]
