"""Everything that a recipe can name. A new one is its own module and one line here."""

from importlib import import_module
from typing import TYPE_CHECKING, Generic, TypeVar

from semdist.errors import SemdistError, suggest

if TYPE_CHECKING:
    from semdist.composition.function import Composition
    from semdist.evaluation.benchmark import Benchmark
    from semdist.language.model import LanguageModelTable
    from semdist.spaces.model import SpaceModel

T = TypeVar("T")


class Registry(Generic[T]):
    """Names for objects in semdist's modules, each imported when it is first asked for."""

    def __init__(self, what: str, places: dict[str, str]) -> None:
        self.what = what
        self.places = places

    def get(self, name: object, where: str) -> T:
        if not isinstance(name, str) or name not in self.places:
            hint = suggest(str(name), self.places)
            raise SemdistError(f"{where}: there is no {self.what} {name!r}. {hint}")
        module, _, attribute = self.places[name].partition(":")
        return getattr(import_module(f"semdist.{module}"), attribute)


SPACES: Registry[type["SpaceModel"]] = Registry(
    "space model",
    {
        "explicit": "spaces.explicit:Explicit",
        "svd": "spaces.svd:Svd",
        "nmf": "spaces.nmf:Nmf",
        "skipgram": "spaces.skipgram:SkipGram",
        "cbow": "spaces.cbow:Cbow",
        "glove": "spaces.glove:Glove",
        "lda": "spaces.lda:Lda",
        "spelling": "spaces.spelling:Spelling",
        "stemmed": "spaces.stemmed:Stemmed",
        "joined": "spaces.joined:Joined",
        "embeddings": "language.neural.embeddings:Embeddings",
        "imported": "spaces.imported:Imported",
    },
)

COMPOSITIONS: Registry[type["Composition"]] = Registry(
    "composition model",
    {
        "additive": "composition.additive:Additive",
        "average": "composition.additive:Average",
        "weighted_additive": "composition.weighted:WeightedAdditive",
        "kintsch": "composition.kintsch:Kintsch",
        "multiplicative": "composition.multiplicative:Multiplicative",
        "combined": "composition.weighted:Combined",
        "tensor_product": "composition.tensor:TensorProduct",
        "circular_convolution": "composition.convolution:CircularConvolution",
        "spatter_code": "composition.spatter:SpatterCode",
        "dilation": "composition.dilation:Dilation",
        "head_only": "composition.head_only:HeadOnly",
        "sif": "composition.sif:Sif",
        "blockwise": "composition.blockwise:Blockwise",
        "full_additive": "composition.full_additive:FullAdditive",
        "lexical_function": "composition.lexical_function:LexicalFunction",
        "categorical": "composition.categorical:Categorical",
        "recursive": "composition.networks.recursive:Recursive",
        "mv_rnn": "composition.networks.recursive:MvRnn",
        "rntn": "composition.networks.recursive:Rntn",
        "tree_lstm": "composition.networks.recursive:TreeLstm",
        "srn": "composition.networks.recurrent:Srn",
        "gru": "composition.networks.recurrent:Gru",
        "lstm": "composition.networks.recurrent:Lstm",
    },
)

LANGUAGE_MODELS: Registry[type["LanguageModelTable"]] = Registry(
    "language model",
    {
        "ngram": "language.ngram:Ngram",
        "semantic": "language.semantic:Semantic",
        "syntactic": "language.syntactic:Syntactic",
        "feedforward": "language.neural.tables:Feedforward",
        "srn": "language.neural.tables:Srn",
        "gru": "language.neural.tables:Gru",
        "lstm": "language.neural.tables:Lstm",
        "interpolation": "language.interpolation:Interpolation",
    },
)


ACTIVATIONS = "activations/"
"""What stands before the name of a table of activations."""


class _Benchmarks(Registry["Benchmark"]):
    """A name with a suffix, such as "pairs.csv", is a user's own file."""

    def get(self, name: object, where: str) -> "Benchmark":
        if isinstance(name, str) and name.startswith(ACTIVATIONS):
            return import_module("semdist.evaluation.activations").ACTIVATIONS
        if isinstance(name, str) and "." in name:
            return import_module("semdist.evaluation.own_pairs").OWN_PAIRS
        return super().get(name, where)


BENCHMARKS = _Benchmarks(
    "benchmark",
    {
        "wordsim353": "evaluation.word_pairs:WORDSIM353",
        "simlex999": "evaluation.word_pairs:SIMLEX999",
        "men": "evaluation.word_pairs:MEN",
        "wordsim353-sim": "evaluation.word_pairs:WORDSIM353_SIM",
        "wordsim353-rel": "evaluation.word_pairs:WORDSIM353_REL",
        "rg65": "evaluation.word_pairs:RG65",
        "rw": "evaluation.word_pairs:RW",
        "mturk771": "evaluation.word_pairs:MTURK771",
        "scws": "evaluation.polysemy:SCWS",
        "mitchell2008-fmri": "evaluation.fmri:MITCHELL2008",
        "spp": "evaluation.priming:SPP",
        "binder2016": "evaluation.grounding:BINDER2016",
        "bless": "evaluation.hypernymy:BLESS",
        "evalution": "evaluation.hypernymy:EVALUTION",
        "hyperlex": "evaluation.hypernymy:HYPERLEX",
        "antsyn": "evaluation.antonymy:ANTSYN",
        "google-analogy": "evaluation.analogies:GOOGLE",
        "google-phrases": "evaluation.phrase_analogies:GOOGLE_PHRASES",
        "msr-analogy": "evaluation.analogies:MSR",
        "bats": "evaluation.bats:BATS",
        "ml2008": "evaluation.phrase_pairs:ML2008",
        "msr-sentence-completion": "language.completion:MSR",
        "ml2010": "evaluation.phrase_pairs:ML2010",
        "gs2011": "evaluation.phrase_pairs:GS2011",
        "ks2014": "evaluation.phrase_pairs:KS2014",
        "lazaridou2013": "evaluation.derived_words:LAZARIDOU2013",
        "sick": "evaluation.sentence_pairs:SICK",
        "stsbenchmark": "evaluation.sentence_pairs:STSBENCHMARK",
        "sst": "evaluation.sst:SST",
        "labelled": "evaluation.labelled:LABELLED",
    },
)
