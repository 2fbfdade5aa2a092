// C = A B with i16 factors, summed in i64 by dot products.
func.func @int16_gemm(%a: tensor<?x?xi16>, %b: tensor<?x?xi16>) -> tensor<?x?xi64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %m = tensor.dim %a, %c0 : tensor<?x?xi16>
  %n = tensor.dim %b, %c1 : tensor<?x?xi16>
  %empty = tensor.empty(%m, %n) : tensor<?x?xi64>
  %zeros = linalg.fill ins(%zero : i64) outs(%empty : tensor<?x?xi64>) -> tensor<?x?xi64>
  %c = linalg.matmul ins(%a, %b : tensor<?x?xi16>, tensor<?x?xi16>)
      outs(%zeros : tensor<?x?xi64>) -> tensor<?x?xi64>
  return %c : tensor<?x?xi64>
}
