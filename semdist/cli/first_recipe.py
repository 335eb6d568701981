"""The recipe that `semdist init` writes, whose models suit the corpus's size."""

from collections import Counter

SMALL_WORDS = 10_000_000
"""With less text, an SVD of counts is used. At 2M words it beats skip-gram, and at 65M it loses."""
_UNSAMPLED_WORDS = 1_000_000
# Skip-gram needs about this many words of training, in as many epochs as that takes.
_TRAINED_WORDS, _FEWEST_EPOCHS = 100_000_000, 5
_DIMENSIONS = 300

_RECIPE = """\
# `semdist plan` shows what this recipe would build, and `semdist build` builds it.
store = "store"

[corpus]
{corpus}
[vocabulary]
min_count = {min_count}  # rarer words get a vector only from their spelling

{source}
[spaces.words]  # the word vectors to use: rare and misspelt words have one too
model = "subword"
space = "{name}"

[composed.sentences]  # a vector for any text
space = "words"
model = "whitened"
{mark}units = "sentences"  # store the corpus's own, to search them; about 3 kB each

[retention]  # `semdist nightly` prunes every other build, unless it is pinned
keep = 3  # the newest builds
days = 7  # and those that were current or held in this many days

# [evaluation]  # English benchmarks, downloaded once
# benchmarks = ["wordsim353", "simlex999", "stsbenchmark"]
"""
_SVD = """\
[counts.window5]
window = 5  # words on each side, inside the sentence
distance = "linear"  # nearer words count more; "flat" gives plain counts
sample = {sample}  # words more frequent than this share are thinned out; 0 keeps all

[spaces.svd]  # past ten million words, the model "skipgram" does better
model = "svd"
counts = "window5"
weighting = "ppmi"
smoothing = 0.75  # rare contexts weigh less
dimensions = {dimensions}
core = 30_000  # the most frequent words and contexts decide the axes; all words get a vector
"""
_SKIPGRAM = """\
[spaces.skipgram]
model = "skipgram"
dimensions = {dimensions}
epochs = {epochs}  # the less text, the more passes it needs
"""


def first_recipe(corpus: str, sample: Counter[str], words: float) -> str:
    """corpus: the lines of its table. sample: counts from its start. words: about its size."""
    small = words < SMALL_WORDS
    epochs = max(round(_TRAINED_WORDS / words), _FEWEST_EPOCHS)
    # A trial on a few pages has too few words for the usual sizes.
    min_count = 5 if sum(count >= 5 for count in sample.values()) >= 2 * _DIMENSIONS else 1
    dimensions = max(min(_DIMENSIONS, len(sample) // 2), 1)
    thinning = "0" if words < _UNSAMPLED_WORDS else "1e-4"
    source = _SVD if small else _SKIPGRAM
    return _RECIPE.format(
        corpus=corpus,
        min_count=min_count,
        source=source.format(dimensions=dimensions, epochs=epochs, sample=thinning),
        name="svd" if small else "skipgram",
        mark="" if small else "# ",
    )
