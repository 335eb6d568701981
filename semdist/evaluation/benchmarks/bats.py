"""The Bigger Analogy Test Set (Gladkova, Drozd and Matsuoka 2016)."""

from dataclasses import dataclass
from itertools import permutations
from urllib.parse import quote

import numpy as np
import pandas as pd

from semdist.composition.composer import Composer
from semdist.evaluation.benchmark import DataFile, Pin, item_ids
from semdist.evaluation.benchmarks.analogies import Analogies
from semdist.evaluation.metrics import bootstrap_score, mean_draws
from semdist.evaluation.scores import Score
from semdist.spaces.space import Space

_FOLDERS = {
    "I": "1_Inflectional_morphology",
    "D": "2_Derivational_morphology",
    "E": "3_Encyclopedic_semantics",
    "L": "4_Lexicographic_semantics",
}
_COLUMNS = r"w(ord)?[ _]?1|word", r"w(ord)?[ _]?2|answers?|targets?"


def _pair(fields: list[str]) -> tuple[str, str]:
    word, answers = filter(None, fields)
    return word, answers


@dataclass(frozen=True)
class Bats(Analogies):
    """Analogies in which an item is a word with its right answers. It is asked once with each
    other item of its section, and that item's first answer, as the example.

    Those questions are far from independent, so the item is what is scored and resampled.
    """

    def read(self, files: list[DataFile]) -> pd.DataFrame:
        rows = [
            (name.rpartition("/")[2][:3], *pair)
            for name, file in zip(self.files, files, strict=True)
            for pair in file.rows(_pair, "a word and its answers, with / between them", _COLUMNS)
        ]
        items = pd.DataFrame(rows, columns=["section", "word", "answers"])
        return items.assign(item=item_ids(items["section"] + " " + items["word"]))

    def predict(self, items: pd.DataFrame, space: Space, composer: Composer | None) -> np.ndarray:
        """The share of an item's covered questions that get one of its answers."""
        listed = [answers.split("/") for answers in items["answers"]]
        found = self.find(space, self.words(items))
        words = items["word"].map(found).to_numpy()
        firsts = np.array([found[answers[0]] for answers in listed])
        right = [{found[word] for word in answers} - {-1} for answers in listed]
        pairs = [
            (model, item)
            for section in items.groupby("section").indices.values()
            for model, item in permutations(np.asarray(section).tolist(), 2)
            if min(words[model], firsts[model], words[item]) >= 0 and right[item]
        ]
        models, asked = np.array(pairs, np.int64).reshape(-1, 2).T
        given = self.answer(space, np.stack([words[models], firsts[models], words[asked]], axis=1))
        hits = [answer in right[item] for answer, item in zip(given, asked, strict=True)]
        questions = np.bincount(asked, minlength=len(items))
        return np.bincount(asked, hits, len(items)) / np.where(questions, questions, np.nan)

    def words(self, items: pd.DataFrame) -> set[str]:
        return {*items["word"], *"/".join(items["answers"]).split("/")}

    def subsets(self, items: pd.DataFrame) -> dict[str, np.ndarray]:
        kinds = items["section"].str[0].to_numpy()
        return {name.split("_")[1].lower(): kinds == kind for kind, name in _FOLDERS.items()}

    def score_subset(self, subset: str, items: pd.DataFrame, predictions: np.ndarray) -> Score:
        return bootstrap_score(subset, "accuracy", mean_draws(predictions), predictions)


_COPIES = (
    "https://raw.githubusercontent.com/bootphon/measuring-regularities-in-word-embeddings/"
    "869f33a0e6aa7161e10d921bd774a54d28faab08/BATS_3.0"
)
_HASHES = """\
f2a405ce50f8f23d7439261ea1dc39f3f23996dc05ad65a7be90599459126430 I01 [noun - plural_reg]
4466475a91c7ddd29d0860047396c9ef81137031741821d6d4cddbc7f9f54dc1 I02 [noun - plural_irreg]
902c8e51f2e832f595244586e76d16e72e6922d6d3ffebe7b2d8f503de9af201 I03 [adj - comparative]
c54b93d54058c6ff644694eee2f0a57a7a97418acf48c3691523151f790129db I04 [adj - superlative]
cb6726f4262f0e202c49707983cd18cae0e3c26c37fd3c15aa73f490230fb878 I05 [verb_inf - 3pSg]
2002ea3917fb578cecd1a38998075bcf0d6cc1ce598198e9bc76d3e609cb89ae I06 [verb_inf - Ving]
0397eb83d6d12f2c86084dfa8522e2270b0bb2fe946d47800de8e932c25ed8e6 I07 [verb_inf - Ved]
16409fae45eea60d0b7433eba9a9b74f5985ff572ff7f8174623ccdd044b263f I08 [verb_Ving - 3pSg]
0f75a20573e68b8a181b0387f5f827bcf98f9380279b2941a635a13974814e9f I09 [verb_Ving - Ved]
8ce48ac01e360bfc6fff4e5e59ffcc7289815f4c0d00eea7b0fa4039a27a56e5 I10 [verb_3pSg - Ved]
df7932eb73e875c07982a79d2a55ebbcc687066531fb43e7b4ae3fa5a242a01b D01 [noun+less_reg]
314a153805b279a91fd5f37ee6108d21ab6c09722e159fbfb4ebfaf150d7f5fc D02 [un+adj_reg]
1f17b894054f2eaa5e4acd993174b5ab0fa96a38bf5bf7e6f5c75272e2a9bd5c D03 [adj+ly_reg]
60e1279dda6ade89272be1b3ee543e7fb08415161eff4621b255463aaa0423f7 D04 [over+adj_reg]
112700aaf9c7a49dcb3a15ab4e36464580fdf8344b0ad02b9002c6f2c9c2320b D05 [adj+ness_reg]
fe35cac9ebff5b4e2d200f1e1cb3b1aa6a2ee32b085572e1d7658b40d285aae1 D06 [re+verb_reg]
a13f77984d4a551bd9ccf6c9b248eba9aef8bab0afe6cfb3538590846d087422 D07 [verb+able_reg]
ca10f7428edc6ef5b8c34bccd8883f8f830b1e7072d548bacb89ec4d0d5efed2 D08 [verb+er_irreg]
c4199b8645a52148f171c8a13b017ec87d5226e731e572e72cb1ae4710b2400f D09 [verb+tion_irreg]
454df5fffc41641852fc8c30cd6b1182dbca6084632c20d5646514619c530b49 D10 [verb+ment_irreg]
4bfeb3ce8d9057899b4110721d1e0b0524d8327f72a59b50b12982bfdbd532ea E01 [country - capital]
2251d648b6f4ba5df347111747769dea13228e703d797adf32460c4c1c334771 E02 [country - language]
33ff67c2dcdd04319056b3d25a1a6d200e16d0e1dc6c4513185654da5b40fe63 E03 [UK_city - county]
1cf896fbe88cd6f4a59e1e847ceaa5b89c34129ab8618f88390f392bf5501b86 E04 [name - nationality]
9de6fe0e1c6f9bea42484ae30118340ee3402ab6edb60b48a1f053db6669a523 E05 [name - occupation]
8c0324d64da14062cf54fcd349706b5d622abf630ffc09f294a5dd5512ca0c16 E06 [animal - young]
a99c8826744bf80b4fab7fbbb137c4f187ce17ce758960f15aa648f9d8f53a2f E07 [animal - sound]
aecea7c6786da6d646fb717de7cae53ee91ead2cc718128f20009c4712cd9cea E08 [animal - shelter]
3801de3967135af59b2c8bf6ca67b64e021413954a42a6aa3c9fa4e04209223e E09 [things - color]
8c9866a06a70b572344aa819943786b95e577194b86b899d66883dc80ee1a07b E10 [male - female]
2350727e928e9d0af481b7e38b00d8e4a1c83d1df3b64b438778193ae782ade6 L01 [hypernyms - animals]
237d787adec92e9288c5a22bedb4c199b5aeac2bd6c76ca9169f25564a85c749 L02 [hypernyms - misc]
085463e9135b4701a6cd5d72f261e687f1edaf959d31a4960cca09b0174ddda5 L03 [hyponyms - misc]
0388e722d038cd282d9497f9f761f33d1a84e6a9a8b6e7766b6195a296093bbe L04 [meronyms - substance]
d88e3d37d5feab876ba658d3bc1817e6a2430d03064b30c690e5bac05741dbcf L05 [meronyms - member]
dfb2fc4ff3c21f7602fb9eaff45e21936089770fd2c8dc7f4a70e6c15c271e5e L06 [meronyms - part]
291f87a69507fc8f1eea06bceaa6fd7ae90670488ebf3abefc0013d78d2e86a2 L07 [synonyms - intensity]
6f54d590bdec3b74c283e6d60100337fd82bf0eae4aac8d6ffdde702069f141e L08 [synonyms - exact]
861b95c036f5db2074e6faf5023be5396efaeba022cfaad132d38da67407d203 L09 [antonyms - gradable]
3cb743a409889a472878df8a0403296667805f16aa7054f27cb7fd16130d9521 L10 [antonyms - binary]
"""

BATS = Bats(
    {
        (path := f"{_FOLDERS[name[0]]}/{name}.txt"): Pin(f"{_COPIES}/{quote(path)}", sha256)
        for sha256, name in (line.split(" ", 1) for line in _HASHES.splitlines())
    }
)
