// y = gate / (1 + exp(-gate)) * up, on memrefs: f16 in memory, f32 in between.
!matrix = memref<?x?xf16>
#all = affine_map<(i, j) -> (i, j)>
func.func @swiglu(%gate: !matrix, %up: !matrix, %y: !matrix) {
  %one = arith.constant 1.0 : f32
  linalg.generic {indexing_maps = [#all, #all, #all], iterator_types = ["parallel", "parallel"]}
      ins(%gate, %up : !matrix, !matrix) outs(%y : !matrix) {
  ^bb0(%narrow_g: f16, %narrow_u: f16, %out: f16):
    %g = arith.extf %narrow_g : f16 to f32
    %u = arith.extf %narrow_u : f16 to f32
    %negated = arith.negf %g : f32
    %exp = math.exp %negated : f32
    %divisor = arith.addf %exp, %one : f32
    %silu = arith.divf %g, %divisor : f32
    %product = arith.mulf %silu, %u : f32
    %rounded = arith.truncf %product : f32 to f16
    linalg.yield %rounded : f16
  }
  return
}
