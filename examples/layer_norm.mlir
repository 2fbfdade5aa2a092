// y = (x - mean) / sqrt(variance + eps) * gamma + beta along the last of three axes.
// The variance is the mean of (x - mean)^2, which takes a second pass but does not cancel.
!cube = tensor<?x?x?xf32>
!rows = tensor<?x?xf32>
!line = tensor<?xf32>
#all = affine_map<(b, i, j) -> (b, i, j)>
#row = affine_map<(b, i, j) -> (b, i)>
#column = affine_map<(b, i, j) -> (j)>
func.func @layer_norm(%x: !cube, %gamma: !line, %beta: !line, %eps: f32) -> !cube {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant 0.0 : f32
  %batch = tensor.dim %x, %c0 : !cube
  %rows = tensor.dim %x, %c1 : !cube
  %n = tensor.dim %x, %c2 : !cube
  %n_i32 = arith.index_cast %n : index to i32
  %count = arith.sitofp %n_i32 : i32 to f32
  %per_row = tensor.empty(%batch, %rows) : !rows
  %zeros = linalg.fill ins(%zero : f32) outs(%per_row : !rows) -> !rows

  %sums = linalg.reduce { arith.addf } ins(%x : !cube) outs(%zeros : !rows) dimensions = [2]
  %means = linalg.div ins(%sums, %count : !rows, f32) outs(%per_row : !rows) -> !rows
  %squares = linalg.generic {indexing_maps = [#all, #row, #row], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %means : !cube, !rows) outs(%zeros : !rows) {
  ^bb0(%value: f32, %mean: f32, %sum: f32):
    %centred = arith.subf %value, %mean : f32
    %square = arith.mulf %centred, %centred : f32
    %next = arith.addf %square, %sum : f32
    linalg.yield %next : f32
  } -> !rows
  %variances = linalg.div ins(%squares, %count : !rows, f32) outs(%per_row : !rows) -> !rows
  %padded = linalg.add ins(%variances, %eps : !rows, f32) outs(%per_row : !rows) -> !rows
  %scales = linalg.rsqrt ins(%padded : !rows) outs(%per_row : !rows) -> !rows

  %empty = tensor.empty(%batch, %rows, %n) : !cube
  %y = linalg.generic {indexing_maps = [#all, #row, #row, #column, #column, #all], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%x, %means, %scales, %gamma, %beta : !cube, !rows, !rows, !line, !line) outs(%empty : !cube) {
  ^bb0(%value: f32, %mean: f32, %scale: f32, %gain: f32, %bias: f32, %out: f32):
    %centred = arith.subf %value, %mean : f32
    %unit = arith.mulf %centred, %scale : f32
    %scaled = arith.mulf %unit, %gain : f32
    %moved = arith.addf %scaled, %bias : f32
    linalg.yield %moved : f32
  } -> !cube
  return %y : !cube
}
