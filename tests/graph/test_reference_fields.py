from tflsp.graph.reference_fields import rewrite_node_references
from tflsp.syntax.schema import protos

NAMES = [f"n{number:02}:0" for number in range(40)]


def test_a_signature_is_visited_in_the_order_of_its_keys():
    meta = protos.MetaGraphDef()
    for name in reversed(NAMES):
        meta.signature_def["s"].inputs[name].name = name
    seen = []
    rewrite_node_references(meta, lambda name, usage: seen.append(name) or name)
    assert seen == NAMES


def test_tensors_that_become_one_always_leave_the_same_entry_in_a_cond():
    context, meta = protos.CondContextDef(), protos.MetaGraphDef()
    context.values_def.external_values.update({name: f"cond/{name}" for name in reversed(NAMES)})
    wires = meta.collection_def["cond_context"].bytes_list.value
    wires.append(context.SerializeToString())
    rewrite_node_references(meta, lambda name, usage: "merged:0" if name in NAMES else name)
    left = protos.CondContextDef.FromString(wires[0]).values_def.external_values
    assert dict(left) == {"merged:0": f"cond/{NAMES[-1]}"}
