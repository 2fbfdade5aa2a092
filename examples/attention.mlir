// Attention as it is defined: O = softmax(scale Q K') V. `asc-online-softmax` makes the loop over
// tiles of keys that flash_attention.mlir spells out, so the scores never reach memory.

!half = tensor<?x?x?x?xf16>
!wide = tensor<?x?x?x?xf32>
#query = affine_map<(b, h, i, j, d) -> (b, h, i, d)>
#key = affine_map<(b, h, i, j, d) -> (b, h, j, d)>
#score = affine_map<(b, h, i, j, d) -> (b, h, i, j)>

func.func @attention(%q: !half, %k: !half, %v: !half, %scale: f32) -> !half {
  asc.assume %scale in [1.0e-37, inf]
  %c0 = arith.constant 0 : index      %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index      %c3 = arith.constant 3 : index
  %b = tensor.dim %q, %c0 : !half     %h = tensor.dim %q, %c1 : !half
  %s1 = tensor.dim %q, %c2 : !half    %s2 = tensor.dim %k, %c2 : !half
  %size = tensor.dim %q, %c3 : !half  %d = asc.bound %size in [1, 128]
  %zero = arith.constant 0.0 : f32

  %none = tensor.splat %zero[%b, %h, %s1, %s2] : !wide
  %s = linalg.contract indexing_maps = [#query, #key, #score]
      ins(%q, %k : !half, !half) outs(%none : !wide) -> !wide
  %scales = tensor.splat %scale[%b, %h, %s1, %s2] : !wide
  %logits = arith.mulf %s, %scales : !wide
  %weights = linalg.softmax dimension(3) ins(%logits : !wide) outs(%none : !wide) -> !wide
  %p = arith.truncf %weights : !wide to !half
  %blank = tensor.splat %zero[%b, %h, %s1, %d] : !wide
  %wide = linalg.contract indexing_maps = [#score, #key, #query]
      ins(%p, %v : !half, !half) outs(%blank : !wide) -> !wide
  %o = arith.truncf %wide : !wide to !half
  return %o : !half
}
