// The gradients of attention. P is computed again from LSE, and never stored.
// Nothing here is tiled: the compiler cuts the scores into blocks, and sums the gradients over them.
//
//   P = exp(scale Q K' - LSE)     dP = dO V'     delta = row sums of dO * O     dS = P * (dP - delta)
//   dV = P' dO                    dK = scale dS' Q                              dQ = scale dS K

!half = tensor<?x?x?x?xf16>
!wide = tensor<?x?x?x?xf32>
!row = tensor<?x?x?xf32>
#query = affine_map<(b, h, i, j, d) -> (b, h, i, d)>
#key = affine_map<(b, h, i, j, d) -> (b, h, j, d)>
#score = affine_map<(b, h, i, j, d) -> (b, h, i, j)>

func.func @flash_attention_backward(%q: !half, %k: !half, %v: !half, %o: !half, %do: !half,
    %lse: !row, %scale: f32) -> (!half, !half, !half) {
  %c0 = arith.constant 0 : index      %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index      %c3 = arith.constant 3 : index
  %b = tensor.dim %q, %c0 : !half     %h = tensor.dim %q, %c1 : !half
  %s1 = tensor.dim %q, %c2 : !half    %s2 = tensor.dim %k, %c2 : !half
  %size = tensor.dim %q, %c3 : !half  %d = asc.bound %size in [1, 128]
  %zero = arith.constant 0.0 : f32
  %per_row = tensor.splat %zero[%b, %h, %s1] : !row
  %per_score = tensor.splat %zero[%b, %h, %s1, %s2] : !wide
  %per_query = tensor.splat %zero[%b, %h, %s1, %d] : !wide
  %per_key = tensor.splat %zero[%b, %h, %s2, %d] : !wide

  %wide_o = arith.extf %o : !half to !wide
  %wide_do = arith.extf %do : !half to !wide
  %terms = arith.mulf %wide_do, %wide_o : !wide
  %delta = linalg.reduce { arith.addf } ins(%terms : !wide) outs(%per_row : !row) dimensions = [3]

  %s = linalg.contract indexing_maps = [#query, #key, #score]
      ins(%q, %k : !half, !half) outs(%per_score : !wide) -> !wide
  %scales = tensor.splat %scale[%b, %h, %s1, %s2] : !wide
  %lses = linalg.broadcast ins(%lse : !row) outs(%per_score : !wide) dimensions = [3]
  %logits = arith.mulf %s, %scales : !wide
  %shifted = arith.subf %logits, %lses : !wide
  %weights = math.exp %shifted : !wide
  %p = arith.truncf %weights : !wide to !half

  %dp = linalg.contract indexing_maps = [#query, #key, #score]
      ins(%do, %v : !half, !half) outs(%per_score : !wide) -> !wide
  %deltas = linalg.broadcast ins(%delta : !row) outs(%per_score : !wide) dimensions = [3]
  %excess = arith.subf %dp, %deltas : !wide
  %slopes = arith.mulf %weights, %excess : !wide
  %ds = arith.truncf %slopes : !wide to !half

  %v_sum = linalg.contract indexing_maps = [#score, #query, #key]
      ins(%p, %do : !half, !half) outs(%per_key : !wide) -> !wide
  %k_sum = linalg.contract indexing_maps = [#score, #query, #key]
      ins(%ds, %q : !half, !half) outs(%per_key : !wide) -> !wide
  %q_sum = linalg.contract indexing_maps = [#score, #key, #query]
      ins(%ds, %k : !half, !half) outs(%per_query : !wide) -> !wide

  %query_scales = tensor.splat %scale[%b, %h, %s1, %d] : !wide
  %key_scales = tensor.splat %scale[%b, %h, %s2, %d] : !wide
  %wide_dq = arith.mulf %q_sum, %query_scales : !wide
  %wide_dk = arith.mulf %k_sum, %key_scales : !wide
  %dq = arith.truncf %wide_dq : !wide to !half
  %dk = arith.truncf %wide_dk : !wide to !half
  %dv = arith.truncf %v_sum : !wide to !half
  return %dq, %dk, %dv : !half, !half, !half
}
