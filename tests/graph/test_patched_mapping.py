from random import Random

from tflsp.graph.patched_mapping import patched


def test_a_patched_mapping_equals_a_changed_copy_and_leaves_its_source_alone():
    random = Random(0)
    keys = [f"key{n}" for n in range(600)]
    expected = dict.fromkeys(keys[:400], "first")
    mapping, history = expected.copy(), []
    for step in range(300):
        history.append((mapping, expected))
        changes = {key: random.choice([None, f"step{step}"]) for key in random.sample(keys, 3)}
        mapping = patched(mapping, changes)
        expected = {key: value for key, value in (expected | changes).items() if value}
    for mapping, expected in history:
        assert len(mapping) == len(expected)
        assert [(k in mapping, mapping.get(k)) for k in keys] == [
            (k in expected, expected.get(k)) for k in keys
        ]
        assert {key: mapping[key] for key in mapping} == dict(mapping.items()) == expected
