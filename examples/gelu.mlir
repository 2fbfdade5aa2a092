// y = x / 2 * (1 + erf(x / sqrt(2))). The chip has no erf, so the compiler expands it.
!matrix = tensor<?x?xf32>
func.func @gelu(%x: !matrix) -> !matrix {
  %half = arith.constant 0.5 : f32
  %one = arith.constant 1.0 : f32
  %root_half = arith.constant 0.707106781 : f32
  %y = linalg.map ins(%x : !matrix) outs(%x : !matrix) (%value: f32, %out: f32) {
    %scaled = arith.mulf %value, %root_half : f32
    %erf = math.erf %scaled : f32
    %gate = arith.addf %erf, %one : f32
    %halved = arith.mulf %value, %half : f32
    %gated = arith.mulf %halved, %gate : f32
    linalg.yield %gated : f32
  }
  return %y : !matrix
}
