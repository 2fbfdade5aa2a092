// C = A Bᵀ in MXFP4. Each byte holds two e2m1 elements, and each 32 of a row share a scale.
!elements = tensor<?x?xi8>
!scales = tensor<?x?xf8E8M0FNU>
func.func @mx_matmul(%a: !elements, %a_scales: !scales, %b: !elements, %b_scales: !scales)
    -> tensor<?x?xbf16> {
  %sums = asc.scaled_matmul %a by %a_scales, %b by %b_scales : tensor<?x?xf32>
  %c = arith.truncf %sums : tensor<?x?xf32> to tensor<?x?xbf16>
  return %c : tensor<?x?xbf16>
}
