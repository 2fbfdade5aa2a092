// y = W x, with W stored as seven 18-bit floats in 128 bits. The unpack fuses into the sum, so W
// never exists in f32.
func.func @packed_matvec(%w: tensor<?x?x4xi32>, %x: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %w, %c0 : tensor<?x?x4xi32>
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %weights = asc.unpack f18x7 %w, %n : tensor<?x?xf32>
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero[%rows] : tensor<?xf32>
  %y = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%weights, %x : tensor<?x?xf32>, tensor<?xf32>) outs(%zeros : tensor<?xf32>) {
  ^bb0(%weight: f32, %element: f32, %sum: f32):
    %product = arith.mulf %weight, %element : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<?xf32>
  return %y : tensor<?xf32>
}
