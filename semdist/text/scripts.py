"""Scripts that are written without spaces, in which the default rules would find no words."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semdist.errors import SemdistError

UNSPACED_LANGUAGES = {"bo", "dz", "gan", "ja", "km", "lo", "lzh", "my", "th", "wuu", "yue", "zh"}

# Each script, and a length that few of its words reach.
_SCRIPTS = {r"\p{Han}\p{Hiragana}\p{Katakana}": 5, r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}": 14}
_SAMPLE_TOKENS = 20_000


def unspaced(name: str, language: str = "ja") -> SemdistError:
    return SemdistError(
        f"{name} is in a script without spaces between words. Set `tokenizer` to its spaCy "
        f'language, such as tokenizer = "{language}".'
    )


def require_spaces(name: str, tokens: pa.Array) -> None:
    """Refuse a text that lies mostly in tokens too long to be words of their script."""
    sample = tokens.take(np.arange(0, len(tokens), len(tokens) // _SAMPLE_TOKENS + 1))
    lengths = pc.utf8_length(sample)
    for script, length in _SCRIPTS.items():
        long = pc.and_(
            pc.match_substring_regex(sample, f"[{script}]"), pc.greater_equal(lengths, length)
        )
        if 2 * pc.sum(lengths.filter(long), min_count=0).as_py() > pc.sum(lengths).as_py():
            raise unspaced(name)
