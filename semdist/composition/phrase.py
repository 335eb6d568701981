"""A text to compose: its tokens, and what is known of its syntax."""

from collections.abc import Sequence
from dataclasses import dataclass

from semdist.composition import relations
from semdist.composition.units import Constituents, Dependencies, Shape
from semdist.errors import SemdistError
from semdist.text.dependencies import require_trees
from semdist.text.tokenizer import Tokenizer
from semdist.text.trees import parse_tree


@dataclass(frozen=True)
class Text:
    """Tokens as the corpus spells them, with a tree, a relation or neither.

    parents, labels: a constituency tree in preorder, whose childless nodes are the tokens.
    heads, labels: a dependency tree. Each token has its head's index, or -1, and a label.

    >>> Text(["owls", "hunt", "voles"], heads=[1, -1, 1], labels=["nsubj", "root", "obj"])
    >>> Text(["owls", "hunt", "voles"], relation="subject-verb-object")
    """

    tokens: Sequence[str]
    relation: str | None = None
    labels: Sequence[str | None] | None = None
    parents: Sequence[int] | None = None
    heads: Sequence[int] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.tokens, str):
            raise SemdistError(f"A Text takes a list of tokens, not the string {self.tokens!r}.")
        if self.parents is not None and self.heads is not None:
            raise SemdistError("A Text takes `parents` or `heads`, not both.")
        links = self.parents if self.heads is None else self.heads
        if links is not None:
            self._check_tree(links)
        elif self.relation is not None:
            self._check_relation(self.relation)

    def __str__(self) -> str:
        return " ".join(self.tokens)

    def _check_tree(self, links: Sequence[int]) -> None:
        if self.relation is not None:
            raise SemdistError("A tree says which word is the head, so it takes no relation.")
        try:
            require_trees(links)
            leaves = len(links) if self.parents is None else len({*range(len(links))} - {*links})
            if leaves != len(self.tokens):
                raise ValueError(f"it has {leaves} words for {len(self.tokens)} tokens")
            if self.labels is not None and len(self.labels) != len(links):
                raise ValueError(f"it has {len(self.labels)} labels for {len(links)} nodes")
            if self.parents is not None and any(p >= node for node, p in enumerate(links)):
                raise ValueError("a node comes before its parent")
        except ValueError as error:
            raise SemdistError(
                f"The tree of {str(self)!r} is broken: {error}. Indices count from 0, and the "
                "root has -1."
            ) from None

    def _check_relation(self, relation: str) -> None:
        relations.require_relation(relation)
        if relation == relations.TRANSITIVE and len(self.tokens) != 3:
            raise SemdistError(
                f"{str(self)!r} has {len(self.tokens)} words, and {relation} takes three. "
                "Give a longer sentence as a tree."
            )
        affixes = sorted(map(relations.is_affix, self.tokens))
        if relation == relations.STEM_AFFIX and affixes != [False, True]:
            raise SemdistError(
                f"{str(self)!r} is not a stem and an affix, like 'kind -ness' or 'un- kind'."
            )

    def shape(self) -> Shape | None:
        """None for plain text."""
        if self.parents is not None:
            labels = self.labels or [None] * len(self.parents)
            return Constituents([label or "" for label in labels], self.parents)
        if self.heads is not None:
            return Dependencies(self.heads, self.labels or [None] * len(self.heads))
        size = len(self.tokens)
        if self.relation is None or size < 2:
            return None
        if self.relation == relations.TRANSITIVE:
            return Dependencies([1, -1, 1], [relations.SUBJECT_VERB, None, relations.VERB_OBJECT])
        # The other words go left to right, and then join the head in the relation.
        others = [None] * (size - 2)
        affix_last = self.relation == relations.STEM_AFFIX and relations.is_affix(self.tokens[1])
        if self.relation == relations.VERB_OBJECT or affix_last:
            return Dependencies([-1, *range(2, size), 0], [None, *others, self.relation])
        return Dependencies([*range(1, size), -1], [*others, self.relation, None])


def read_text(text: str, tokenizer: Tokenizer, relation: str | None = None) -> Text:
    """A bracketed tree or plain text, by a tokeniser alone."""
    if tree := parse_tree(text, tokenizer):
        return Text(tree.tokens, relation, tree.labels, tree.parents)
    return Text(tokenizer.tokens(text), relation)
