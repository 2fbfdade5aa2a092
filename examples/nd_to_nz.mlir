// From rows (ND) to the cube's layout (NZ): strips of 16 columns, each with all 144 rows.
// The output's map does the work. The last strip is padded with zeros, which the generic
// never reaches. (Upstream's --linalg-fuse-elementwise-ops takes that fill for dead, and drops it.)
#nd = affine_map<(i, j) -> (i, j)>
#nz = affine_map<(i, j) -> (j floordiv 16, i, j mod 16)>
func.func @nd_to_nz(%x: tensor<144x?xf16>) -> tensor<?x144x16xf16> {
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %zero = arith.constant 0.0 : f16
  %n = tensor.dim %x, %c1 : tensor<144x?xf16>
  %strips = arith.ceildivsi %n, %c16 : index
  %empty = tensor.empty(%strips) : tensor<?x144x16xf16>
  %zeros = linalg.fill ins(%zero : f16) outs(%empty : tensor<?x144x16xf16>) -> tensor<?x144x16xf16>
  %y = linalg.generic {indexing_maps = [#nd, #nz], iterator_types = ["parallel", "parallel"]}
      ins(%x : tensor<144x?xf16>) outs(%zeros : tensor<?x144x16xf16>) {
  ^bb0(%value: f16, %out: f16):
    linalg.yield %value : f16
  } -> tensor<?x144x16xf16>
  return %y : tensor<?x144x16xf16>
}
