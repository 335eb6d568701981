"""A recipe with language models over the planted corpus, and questions that its topics answer."""

from tests.support import TOPICS

CORPUS = """
[corpus]
paths = ["corpus"]
held_out = { dev = ["dev.txt"], test = ["test.txt"] }
"""
SIMPLE = """
[counts.near]
window = 5
[spaces.simple]
model = "explicit"
counts = "near"
weighting = "ratio"
contexts = 30
"""


def table(name, model, **settings):
    values = (f"{key} = {value!r}\n" for key, value in {"model": model, **settings}.items())
    return f"[language_models.{name}]\n{''.join(values)}"


SEMANTIC = {"ngram": "order3", "space": "simple"}
RECIPE = "".join(
    [
        CORPUS,
        SIMPLE,
        '[spaces.topics]\nmodel = "lda"\ntopics = 4\niterations = 15\n',
        # Before the tables that it names, as a recipe may have it.
        table("mixed", "interpolation", models=["order1", "order3", "product"]),
        *(table(f"order{n}", "ngram", order=n, max_words=60, min_count=1) for n in (1, 2, 3, 5)),
        table("product", "semantic", **SEMANTIC),
        table("paper", "semantic", **SEMANTIC, words="content", smoothing=0, decay=1),
        table(
            "sum",
            "semantic",
            **{**SEMANTIC, "space": "topics"},
            composition="additive",
            join="interpolation",
        ),
        table("fixed", "semantic", **SEMANTIC, smoothing=7, decay=0.5, weight=0.6),
        '[evaluation]\nbenchmarks = ["msr-sentence-completion"]\ndata = "benchmarks"\n',
        'compositions = ["additive"]\n',
    ]
)


def write_questions(folder):
    """Eight questions whose answer is on the sentence's topic. The last has an unknown word."""
    topics, questions, answers = list(TOPICS.values()), [], []
    for number in range(8):
        own, others = topics[number % 4], [t for t in topics if t is not topics[number % 4]]
        words = [*(other[0] for other in others), "unheard" if number == 7 else others[0][1]]
        words.insert(number % 5, own[number // 4])
        lines = [
            f"{number + 1}{letter}) {own[2].title()} , {own[3]} of the [{word}] and {own[4]} ."
            for letter, word in zip("abcde", words, strict=True)
        ]
        questions += lines
        answers.append(lines[number % 5])
    target = folder / "benchmarks" / "msr-sentence-completion"
    target.mkdir(parents=True)
    for name, lines in ("questions", questions), ("answers", answers):
        (target / f"Holmes.machine_format.{name}.txt").write_text("\r\n".join(lines))
