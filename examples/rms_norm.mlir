// y = x / sqrt(mean(x^2) + eps) * gamma along each row: bf16 in memory, f32 in between.
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#column = affine_map<(i, j) -> (j)>
#each = affine_map<(i) -> (i)>
func.func @rms_norm(%x: tensor<?x?xbf16>, %gamma: tensor<?xbf16>, %eps: f32) -> tensor<?x?xbf16> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %c0 : tensor<?x?xbf16>
  %n = tensor.dim %x, %c1 : tensor<?x?xbf16>
  %n_i32 = arith.index_cast %n : index to i32
  %count = arith.sitofp %n_i32 : i32 to f32

  %per_row = tensor.empty(%rows) : tensor<?xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%per_row : tensor<?xf32>) -> tensor<?xf32>
  %squares = linalg.generic {indexing_maps = [#all, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<?x?xbf16>) outs(%zeros : tensor<?xf32>) {
  ^bb0(%narrow: bf16, %sum: f32):
    %wide = arith.extf %narrow : bf16 to f32
    %square = arith.mulf %wide, %wide : f32
    %next = arith.addf %square, %sum : f32
    linalg.yield %next : f32
  } -> tensor<?xf32>
  %scales = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
      ins(%squares : tensor<?xf32>) outs(%per_row : tensor<?xf32>) {
  ^bb0(%sum: f32, %out: f32):
    %mean = arith.divf %sum, %count : f32
    %padded = arith.addf %mean, %eps : f32
    %scale = math.rsqrt %padded : f32
    linalg.yield %scale : f32
  } -> tensor<?xf32>

  %empty = tensor.empty(%rows, %n) : tensor<?x?xbf16>
  %y = linalg.generic {indexing_maps = [#all, #row, #column, #all], iterator_types = ["parallel", "parallel"]}
      ins(%x, %scales, %gamma : tensor<?x?xbf16>, tensor<?xf32>, tensor<?xbf16>) outs(%empty : tensor<?x?xbf16>) {
  ^bb0(%narrow: bf16, %scale: f32, %narrow_gain: bf16, %out: bf16):
    %wide = arith.extf %narrow : bf16 to f32
    %gain = arith.extf %narrow_gain : bf16 to f32
    %unit = arith.mulf %wide, %scale : f32
    %scaled = arith.mulf %unit, %gain : f32
    %rounded = arith.truncf %scaled : f32 to bf16
    linalg.yield %rounded : bf16
  } -> tensor<?x?xbf16>
  return %y : tensor<?x?xbf16>
}
