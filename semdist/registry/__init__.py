"""Everything that a recipe can name. Each family has a typed getter beside its base class."""

import json
from functools import lru_cache

from semdist.errors import SemdistError
from semdist.registry.names import BenchmarkRegistry, Plugin, Registry

SPACES = Registry(
    "space model",
    "semdist.spaces",
    "spaces.model:SpaceModel",
    {
        "explicit": "spaces.counted.explicit:Explicit",
        "svd": "spaces.counted.svd:Svd",
        "nmf": "spaces.counted.nmf:Nmf",
        "skipgram": "spaces.trained.skipgram:SkipGram",
        "cbow": "spaces.trained.cbow:Cbow",
        "glove": "spaces.trained.glove:Glove",
        "lda": "spaces.topics.lda:Lda",
        "subword": "spaces.untrained.subword:Subword",
        "spelling": "spaces.untrained.spelling:Spelling",
        "stemmed": "spaces.untrained.stemmed:Stemmed",
        "joined": "spaces.untrained.joined:Joined",
        "distilled": "spaces.distilled.model:Distilled",
        "sliced": "spaces.sliced.model:Sliced",
        "embeddings": "language.neural.embeddings:Embeddings",
        "imported": "spaces.untrained.imported:Imported",
    },
)

COMPOSITIONS = Registry(
    "composition model",
    "semdist.compositions",
    "composition.function:Composition",
    {
        "additive": "composition.functions.additive:Additive",
        "average": "composition.functions.additive:Average",
        "distinct": "composition.functions.additive:Distinct",
        "weighted_additive": "composition.functions.weighted:WeightedAdditive",
        "kintsch": "composition.functions.kintsch:Kintsch",
        "multiplicative": "composition.functions.multiplicative:Multiplicative",
        "combined": "composition.functions.weighted:Combined",
        "tensor_product": "composition.functions.tensor:TensorProduct",
        "circular_convolution": "composition.functions.convolution:CircularConvolution",
        "spatter_code": "composition.functions.spatter:SpatterCode",
        "dilation": "composition.functions.dilation:Dilation",
        "head_only": "composition.functions.head_only:HeadOnly",
        "sif": "composition.fitted.sif:Sif",
        "whitened": "composition.fitted.whitened:Whitened",
        "pretrained": "composition.pretrained:Pretrained",
        "blockwise": "composition.functions.blockwise:Blockwise",
        "full_additive": "composition.fitted.full_additive:FullAdditive",
        "lexical_function": "composition.fitted.lexical_function:LexicalFunction",
        "categorical": "composition.fitted.categorical:Categorical",
        "recursive": "composition.networks.recursive:Recursive",
        "mv_rnn": "composition.networks.recursive:MvRnn",
        "rntn": "composition.networks.recursive:Rntn",
        "tree_lstm": "composition.networks.recursive:TreeLstm",
        "srn": "composition.networks.recurrent:Srn",
        "gru": "composition.networks.recurrent:Gru",
        "lstm": "composition.networks.recurrent:Lstm",
    },
)

LANGUAGE_MODELS = Registry(
    "language model",
    "semdist.language_models",
    "language.model:LanguageModelTable",
    {
        "ngram": "language.ngram:Ngram",
        "semantic": "language.semantic:Semantic",
        "syntactic": "language.syntactic:Syntactic",
        "feedforward": "language.neural.models:Feedforward",
        "srn": "language.neural.models:Srn",
        "gru": "language.neural.models:Gru",
        "lstm": "language.neural.models:Lstm",
        "interpolation": "language.interpolation:Interpolation",
    },
)


BENCHMARKS = BenchmarkRegistry(
    "benchmark",
    "semdist.benchmarks",
    "evaluation.benchmark:Benchmark",
    {
        "wordsim353": "evaluation.benchmarks.word_pairs:WORDSIM353",
        "simlex999": "evaluation.benchmarks.word_pairs:SIMLEX999",
        "men": "evaluation.benchmarks.word_pairs:MEN",
        "wordsim353-sim": "evaluation.benchmarks.word_pairs:WORDSIM353_SIM",
        "wordsim353-rel": "evaluation.benchmarks.word_pairs:WORDSIM353_REL",
        "rg65": "evaluation.benchmarks.word_pairs:RG65",
        "rw": "evaluation.benchmarks.word_pairs:RW",
        "mturk771": "evaluation.benchmarks.word_pairs:MTURK771",
        "scws": "evaluation.benchmarks.polysemy:SCWS",
        "mitchell2008-fmri": "evaluation.benchmarks.fmri:MITCHELL2008",
        "spp": "evaluation.benchmarks.priming:SPP",
        "binder2016": "evaluation.benchmarks.grounding:BINDER2016",
        "rosch1975": "evaluation.benchmarks.typicality:ROSCH1975",
        "naturalstories": "evaluation.benchmarks.reading_times:NATURALSTORIES",
        "bless": "evaluation.benchmarks.hypernymy:BLESS",
        "evalution": "evaluation.benchmarks.hypernymy:EVALUTION",
        "hyperlex": "evaluation.benchmarks.hypernymy:HYPERLEX",
        "antsyn": "evaluation.benchmarks.antonymy:ANTSYN",
        "google-analogy": "evaluation.benchmarks.analogies:GOOGLE",
        "google-phrases": "evaluation.benchmarks.analogies:GOOGLE_PHRASES",
        "msr-analogy": "evaluation.benchmarks.analogies:MSR",
        "bats": "evaluation.benchmarks.bats:BATS",
        "ml2008": "evaluation.benchmarks.phrase_pairs:ML2008",
        "msr-sentence-completion": "evaluation.benchmarks.completion:MSR",
        "ml2010": "evaluation.benchmarks.phrase_pairs:ML2010",
        "gs2011": "evaluation.benchmarks.phrase_pairs:GS2011",
        "ks2014": "evaluation.benchmarks.phrase_pairs:KS2014",
        "lazaridou2013": "evaluation.benchmarks.derived_words:LAZARIDOU2013",
        "sick": "evaluation.benchmarks.sentence_pairs:SICK",
        "stsbenchmark": "evaluation.benchmarks.sentence_pairs:STSBENCHMARK",
        "sst": "evaluation.benchmarks.sst:SST",
        "labelled": "evaluation.custom.labelled:LABELLED",
    },
)

_FAMILIES = {family.group: family for family in (SPACES, COMPOSITIONS, LANGUAGE_MODELS, BENCHMARKS)}


def loaded_plugins() -> str:
    """The plug-ins that this process has imported, as JSON for `require_plugins`."""
    return json.dumps({group: list(_FAMILIES[group].loaded.values()) for group in _FAMILIES})


@lru_cache(16)
def require_plugins(loaded: str) -> None:
    """On a worker: import the client's plug-ins, and refuse any whose source differs."""
    for group, listed in json.loads(loaded).items():
        for plugin in map(Plugin._make, listed):
            _FAMILIES[group].load(plugin.name, plugin.reference, plugin.folder)
            if _FAMILIES[group].loaded[plugin.name].version != plugin.version:
                raise SemdistError(
                    f"its source of {plugin.reference} differs from the client's. Give it the "
                    "same, and restart the worker."
                )
