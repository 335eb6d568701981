"""The inputs of every_stage.toml, made up: clauses on two topics, and stand-ins for benchmarks."""

import re
from itertools import combinations, permutations, product
from random import Random

from tests.encoders import TinyEncoder

TOPICS = [
    {
        "JJ": ["grey", "wild", "swift"],
        "NN": ["owl", "hawk", "wren", "nest", "egg", "wildness", "greyness"],
        "VB": ["hunt", "guard", "hunts"],
    },
    {
        "JJ": ["tall", "old", "bold"],
        "NN": ["hull", "keel", "mast", "cargo", "crew", "boldness", "oldness"],
        "VB": ["sail", "load", "sails"],
    },
]
TOPIC_OF = {word: n for n, topic in enumerate(TOPICS) for own in topic.values() for word in own}
NOUNS = [noun for topic in TOPICS for noun in topic["NN"][:4]]
TAGS = "DT", "JJ", "NN", "VB", "DT", "NN", "NN"
TREE = "(S (NP {} {} {}) (VP {} (NP {} {} {})))"
ARCS = [(3, "det"), (3, "amod"), (4, "nsubj"), (0, "root"), (7, "det"), (7, "compound"), (4, "obj")]


def clause(random, topic):
    """A word for each of TAGS. Some are off the topic, some rare, and some a fixed phrase."""
    words = [
        "the" if tag == "DT" else random.choice(TOPICS[topic ^ (random.random() < 0.1)][tag])
        for tag in TAGS
    ]
    if (chance := random.random()) < 0.2:
        words[5:] = "north", "sea"
    elif chance < 0.3:
        words[5] = f"rare{random.randrange(1000)}"
    return words


def tree(words):
    return TREE.format(*(f"({tag} {word})" for tag, word in zip(TAGS, words, strict=True)))


def conllu(words):
    rows = enumerate(zip(words, TAGS, ARCS, strict=True), 1)
    return "".join(f"{n}\t{w}\t{w}\t_\t{t}\t_\t{h}\t{r}\t_\t_\n" for n, (w, t, (h, r)) in rows)


def corpus(random):
    def document(number, form):
        return [form(clause(random, number % 2)) for _ in range(8)]

    yield "corpus/plain.txt", [line for n in range(40) for line in (*document(n, " ".join), "")]
    for n in range(6):
        yield f"corpus/{n}.mrg", document(n, tree)
        yield f"corpus/{n}.conllu", document(n, conllu)
    yield "texts.txt", ["grey owl", "old hull", tree(clause(random, 0))]
    numbers = (" ".join(f"{random.gauss(n, 1):.3f}" for _ in range(4)) for n in TOPIC_OF.values())
    yield "vectors.txt", [f"{w.title()} {own}" for w, own in zip(TOPIC_OF, numbers, strict=True)]


def benchmarks(random):
    def rating(a, b):
        return random.randint(1, 4) + 3 * (TOPIC_OF[a] == TOPIC_OF[b])

    pairs = list(combinations(NOUNS, 2))
    rows = (f"{a}\t{b}\t{rating(a, b)}" for a, b in pairs)
    yield "benchmarks/wordsim353/combined.tab", ["Word 1\tWord 2\tHuman (mean)", *rows]
    rows = (f"old {a},{b},{rating(a, b)}" for a, b in pairs[::2])
    yield "ratings.csv", ["first,second,rating", *rows]
    rows = (" ".join(a + b) for a, b in permutations(zip(NOUNS[:4], NOUNS[4:], strict=True), 2))
    yield "benchmarks/google-analogy/questions-words.txt", [": topics", *rows]

    kinds = {"adjectivenouns": "grey {}", "compoundnouns": "egg {}", "verbobjects": "{} load"}
    rows = (
        f"participant{rater} {kind} 0 {form.format(a)} {form.format(b)} {rating(a, b)}"
        for rater, (kind, form), (a, b) in product([1, 2, 120], kinds.items(), pairs[::4])
    )
    header = "participant type ver s1lemma1 s1lemma2 s2lemma1 s2lemma2 rating"
    yield "benchmarks/ml2010/phrase_similarities.txt", [header, *rows]

    splits = {"wild": "train", "grey": "train", "old": "train", "bold": "test"}
    rows = (f"-ness\t{a}\tj\t{a}ness\tn\t{split}\t5\tHR\t5\tHQ" for a, split in splits.items())
    header = "affix stem stemPOS derived derivedPOS type relatedness_score relatedness_class "
    header = "\t".join(f"{header} quality_score quality_class".split())
    yield "benchmarks/lazaridou2013/affix_complete_set.txt", [header, *rows]

    lines = [
        f"{number}{letter}) the grey {noun} hunts the [{word}] ."
        for number, noun in enumerate(NOUNS, 1)
        for letter, word in zip("abcde", ["egg", "crew", "tall", "sail", "wild"], strict=True)
    ]
    stem = "benchmarks/msr-sentence-completion/Holmes.machine_format"
    yield f"{stem}.questions.txt", lines
    yield f"{stem}.answers.txt", lines[:20:5] + lines[21::5]


def tasks(random):
    def texts(count):
        return [(clause(random, number % 2), number % 2) for number in range(count)]

    for split, count in ("train", 20), ("dev", 6), ("test", 6):
        trees = (re.sub(r"\([A-Z]+", f"({4 * topic}", tree(words)) for words, topic in texts(count))
        yield f"benchmarks/sst/{split}.txt", list(trees)
    rows = (f"{' '.join(words)},{['birds', 'ships'][topic]}" for words, topic in texts(40))
    yield "classes.csv", ["text,label", *rows]
    pairs = combinations([(" ".join(words), topic) for words, topic in texts(9)], 2)
    rows = (f"{a},{b},{(s == t) + random.random():.2f}" for (a, s), (b, t) in pairs)
    yield "pairs.csv", ["first,second,rating", *rows]
    phrases = product(["grey", "old"], NOUNS)
    rows = (f"{a},{n},{TOPIC_OF[a]},{random.gauss(TOPIC_OF[n], 0.3):.2f}" for a, n in phrases)
    yield "activations.csv", ["adjective,noun,v1,v2", *rows]


def write_inputs(folder):
    random = Random(0)
    for name, lines in (*corpus(random), *benchmarks(random), *tasks(random)):
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    TinyEncoder(["the", *TOPIC_OF]).write(folder / "encoder")
