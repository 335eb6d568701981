"""What a corpus calls the keys of vectors that were trained elsewhere."""

from semdist.text.tokenizer import Tokenizer


def corpus_tokens(words: list[str], tokenizer: Tokenizer) -> list[str]:
    """A file may have only "Baghdad", which a lower-cased corpus calls "baghdad".

    A token goes to the key that is spelled like it, or else to the first key that reads as it.
    """
    taken, tokens = set(words), []
    for word, token in zip(words, tokenizer.respelled(words), strict=True):
        tokens.append(word if token in taken else token)
        taken.add(token)
    return tokens
