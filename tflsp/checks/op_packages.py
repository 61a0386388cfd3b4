"""The packages beside TensorFlow that register ops of their own."""

# As in tensorflow_decision_forests 1.12, tensorflow_addons 0.23 and tensorflow_io 0.37.
_PACKAGES_BY_PREFIX = {
    "TFText>": "tensorflow_text",
    "SimpleML": "tensorflow_decision_forests",
    "YggdrasilDecisionForests": "tensorflow_decision_forests",
    "Addons>": "tensorflow_addons",
    "IO>": "tensorflow_io",
    "Bigtable": "tensorflow_io",
}
# Those of tensorflow_text 2.22 that have no prefix.
_TEXT_OPS = frozenset(
    """
    CaseFoldUTF8 ConstrainedSequence FastBertNormalize FastWordpieceTokenizeWithOffsets
    FindSourceOffsets MaxSpanningTree NormalizeUTF8 NormalizeUTF8WithOffsetsMap PhraseTokenize
    RegexSplitWithOffsets RougeL SentenceFragments SentenceFragmentsV2 SentencepieceDetokenizeOp
    SentencepieceIdToStringOp SentencepieceOp SentencepieceStringToIdOp SentencepieceTokenizeOp
    SentencepieceTokenizeWithOffsetsOp SentencepieceVocabSizeOp SplitMergeTokenizeWithOffsets
    TokenizerFromLogits UnicodeScriptTokenizeWithOffsets WhitespaceTokenizeWithOffsets
    WordpieceTokenizeWithOffsets
    """.split()
)


def package_of(op: str) -> str | None:
    """Return the Python package that registers an op, if it is a well-known one."""
    if op in _TEXT_OPS:
        return "tensorflow_text"
    return next((p for prefix, p in _PACKAGES_BY_PREFIX.items() if op.startswith(prefix)), None)
