// Two layers around a GELU: Y = gelu(X W1) W2. The hidden values are never stored, however many
// there are, because the compiler cuts them into blocks and sums Y over those.

!half = tensor<?x?xf16>
!wide = tensor<?x?xf32>

func.func @hidden_layer(%x: !half, %w1: !half, %w2: !half) -> !wide {
  %c0 = arith.constant 0 : index       %c1 = arith.constant 1 : index
  %m = tensor.dim %x, %c0 : !half      %hidden = tensor.dim %w1, %c1 : !half
  %given = tensor.dim %w2, %c1 : !half %n = asc.bound %given in [1, 128]
  %zero = arith.constant 0.0 : f32     %zeros = tensor.splat %zero[%m, %hidden] : !wide
  %one = arith.constant 1.0 : f32      %ones = tensor.splat %one[%m, %hidden] : !wide
  %slope = arith.constant -1.702 : f32 %slopes = tensor.splat %slope[%m, %hidden] : !wide

  %h = linalg.matmul ins(%x, %w1 : !half, !half) outs(%zeros : !wide) -> !wide
  // The sigmoid form of GELU: h / (1 + exp(-1.702 h)).
  %scaled = arith.mulf %h, %slopes : !wide
  %odds = math.exp %scaled : !wide
  %divisor = arith.addf %odds, %ones : !wide
  %active = arith.divf %h, %divisor : !wide
  %narrow = arith.truncf %active : !wide to !half

  %blank = tensor.splat %zero[%m, %n] : !wide
  %y = linalg.matmul ins(%narrow, %w2 : !half, !half) outs(%blank : !wide) -> !wide
  return %y : !wide
}
