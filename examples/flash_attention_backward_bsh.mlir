// flash_attention_backward.mlir on [B, S, H], with the N heads of a token side by side: H = N D.
// LSE is [B, N, S1] as before.

!bsh = tensor<?x?x?xf16>
!half = tensor<?x?x?x?xf16>
!wide = tensor<?x?x?x?xf32>
!row = tensor<?x?x?xf32>
#query = affine_map<(b, h, i, j, d) -> (b, i, h, d)>
#key = affine_map<(b, h, i, j, d) -> (b, j, h, d)>
#score = affine_map<(b, h, i, j, d) -> (b, h, i, j)>

func.func @flash_attention_backward_bsh(%q: !bsh, %k: !bsh, %v: !bsh, %o: !bsh, %do: !bsh,
    %lse: !row, %scale: f32) -> (!bsh, !bsh, !bsh) {
  %c0 = arith.constant 0 : index      %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %b = tensor.dim %q, %c0 : !bsh      %h = tensor.dim %lse, %c1 : !row
  %s1 = tensor.dim %q, %c1 : !bsh     %s2 = tensor.dim %k, %c1 : !bsh
  %hidden = tensor.dim %q, %c2 : !bsh
  %size = arith.divui %hidden, %h : index
  %d = asc.bound %size in [1, 128]
  %q_heads = tensor.expand_shape %q [[0], [1], [2, 3]] output_shape [%b, %s1, %h, %d] : !bsh into !half
  %k_heads = tensor.expand_shape %k [[0], [1], [2, 3]] output_shape [%b, %s2, %h, %d] : !bsh into !half
  %v_heads = tensor.expand_shape %v [[0], [1], [2, 3]] output_shape [%b, %s2, %h, %d] : !bsh into !half
  %o_heads = tensor.expand_shape %o [[0], [1], [2, 3]] output_shape [%b, %s1, %h, %d] : !bsh into !half
  %do_heads = tensor.expand_shape %do [[0], [1], [2, 3]] output_shape [%b, %s1, %h, %d] : !bsh into !half
  %zero = arith.constant 0.0 : f32
  %per_row = tensor.splat %zero[%b, %s1, %h] : !row
  %per_score = tensor.splat %zero[%b, %h, %s1, %s2] : !wide
  %per_query = tensor.splat %zero[%b, %s1, %h, %d] : !wide
  %per_key = tensor.splat %zero[%b, %s2, %h, %d] : !wide

  %wide_o = arith.extf %o_heads : !half to !wide
  %wide_do = arith.extf %do_heads : !half to !wide
  %terms = arith.mulf %wide_do, %wide_o : !wide
  %delta = linalg.reduce { arith.addf } ins(%terms : !wide) outs(%per_row : !row) dimensions = [3]

  %s = linalg.contract indexing_maps = [#query, #key, #score]
      ins(%q_heads, %k_heads : !half, !half) outs(%per_score : !wide) -> !wide
  %scales = tensor.splat %scale[%b, %h, %s1, %s2] : !wide
  %lses = linalg.broadcast ins(%lse : !row) outs(%per_score : !wide) dimensions = [3]
  %logits = arith.mulf %s, %scales : !wide
  %shifted = arith.subf %logits, %lses : !wide
  %weights = math.exp %shifted : !wide
  %p = arith.truncf %weights : !wide to !half

  %dp = linalg.contract indexing_maps = [#query, #key, #score]
      ins(%do_heads, %v_heads : !half, !half) outs(%per_score : !wide) -> !wide
  %by_head = linalg.transpose ins(%delta : !row) outs(%lse : !row) permutation = [0, 2, 1]
  %deltas = linalg.broadcast ins(%by_head : !row) outs(%per_score : !wide) dimensions = [3]
  %excess = arith.subf %dp, %deltas : !wide
  %slopes = arith.mulf %weights, %excess : !wide
  %ds = arith.truncf %slopes : !wide to !half

  %v_sum = linalg.contract indexing_maps = [#score, #query, #key]
      ins(%p, %do_heads : !half, !half) outs(%per_key : !wide) -> !wide
  %k_sum = linalg.contract indexing_maps = [#score, #query, #key]
      ins(%ds, %q_heads : !half, !half) outs(%per_key : !wide) -> !wide
  %q_sum = linalg.contract indexing_maps = [#score, #key, #query]
      ins(%ds, %k_heads : !half, !half) outs(%per_query : !wide) -> !wide

  %query_scales = tensor.splat %scale[%b, %s1, %h, %d] : !wide
  %key_scales = tensor.splat %scale[%b, %s2, %h, %d] : !wide
  %wide_dq = arith.mulf %q_sum, %query_scales : !wide
  %wide_dk = arith.mulf %k_sum, %key_scales : !wide
  %dq_heads = arith.truncf %wide_dq : !wide to !half
  %dk_heads = arith.truncf %wide_dk : !wide to !half
  %dv_heads = arith.truncf %v_sum : !wide to !half
  %dq = tensor.collapse_shape %dq_heads [[0], [1], [2, 3]] : !half into !bsh
  %dk = tensor.collapse_shape %dk_heads [[0], [1], [2, 3]] : !half into !bsh
  %dv = tensor.collapse_shape %dv_heads [[0], [1], [2, 3]] : !half into !bsh
  return %dq, %dk, %dv : !bsh, !bsh, !bsh
}
