// Attention as it is defined, in f32: O = softmax(scale Q K') V. `asc-online-softmax` makes a loop
// over tiles of keys of it, with one division at the end.

!heads = tensor<?x?x?x?xf32>
#query = affine_map<(b, h, i, j, d) -> (b, h, i, d)>
#key = affine_map<(b, h, i, j, d) -> (b, h, j, d)>
#score = affine_map<(b, h, i, j, d) -> (b, h, i, j)>

func.func @attention_f32(%q: !heads, %k: !heads, %v: !heads, %scale: f32) -> !heads {
  asc.assume %scale in [1.0e-37, inf]
  %c0 = arith.constant 0 : index      %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index      %c3 = arith.constant 3 : index
  %b = tensor.dim %q, %c0 : !heads     %h = tensor.dim %q, %c1 : !heads
  %s1 = tensor.dim %q, %c2 : !heads    %s2 = tensor.dim %k, %c2 : !heads
  %size = tensor.dim %q, %c3 : !heads  %d = asc.bound %size in [1, 128]
  %zero = arith.constant 0.0 : f32

  %none = tensor.splat %zero[%b, %h, %s1, %s2] : !heads
  %s = linalg.contract indexing_maps = [#query, #key, #score]
      ins(%q, %k : !heads, !heads) outs(%none : !heads) -> !heads
  %scales = tensor.splat %scale[%b, %h, %s1, %s2] : !heads
  %logits = arith.mulf %s, %scales : !heads
  %p = linalg.softmax dimension(3) ins(%logits : !heads) outs(%none : !heads) -> !heads
  %blank = tensor.splat %zero[%b, %h, %s1, %d] : !heads
  %o = linalg.contract indexing_maps = [#score, #key, #query]
      ins(%p, %v : !heads, !heads) outs(%blank : !heads) -> !heads
  return %o : !heads
}
