// MXFP8, as in the OCP Microscaling specification: each 32 elements of a row share a power of two,
// 2^(floor(log2(amax)) - 8), which is stored as a biased exponent. The last group may be short.
#all = affine_map<(i, j) -> (i, j)>
#group = affine_map<(i, j) -> (i, j floordiv 32)>
func.func @mxfp8_quantize(%x: tensor<?x?xbf16>) -> (tensor<?x?xf8E4M3FN>, tensor<?x?xi8>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %rows = tensor.dim %x, %c0 : tensor<?x?xbf16>
  %n = tensor.dim %x, %c1 : tensor<?x?xbf16>
  %groups = arith.ceildivsi %n, %c32 : index

  %zero = arith.constant 0.0 : f32
  %per_group = tensor.empty(%rows, %groups) : tensor<?x?xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%per_group : tensor<?x?xf32>) -> tensor<?x?xf32>
  %amax = linalg.generic {indexing_maps = [#all, #group], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<?x?xbf16>) outs(%zeros : tensor<?x?xf32>) {
  ^bb0(%narrow: bf16, %most: f32):
    %wide = arith.extf %narrow : bf16 to f32
    %size = math.absf %wide : f32
    %next = arith.maximumf %size, %most : f32
    linalg.yield %next : f32
  } -> tensor<?x?xf32>

  // f32 and the scale have the same bias, 127. So 1 / scale has the exponent field 254 - biased.
  %fraction_bits = arith.constant 23 : i32
  %top_exponent = arith.constant 8 : i32
  %least = arith.constant 0 : i32
  %twice_bias = arith.constant 254 : i32
  %bytes = tensor.empty(%rows, %groups) : tensor<?x?xi8>
  %scales, %reciprocals = linalg.generic {indexing_maps = [#all, #all, #all], iterator_types = ["parallel", "parallel"]}
      ins(%amax : tensor<?x?xf32>) outs(%bytes, %per_group : tensor<?x?xi8>, tensor<?x?xf32>) {
  ^bb0(%most: f32, %out_byte: i8, %out: f32):
    %bits = arith.bitcast %most : f32 to i32
    %exponent = arith.shrui %bits, %fraction_bits : i32
    %lowered = arith.subi %exponent, %top_exponent : i32
    %biased = arith.maxsi %lowered, %least : i32
    %byte = arith.trunci %biased : i32 to i8
    %mirrored = arith.subi %twice_bias, %biased : i32
    %reciprocal_bits = arith.shli %mirrored, %fraction_bits : i32
    %reciprocal = arith.bitcast %reciprocal_bits : i32 to f32
    linalg.yield %byte, %reciprocal : i8, f32
  } -> (tensor<?x?xi8>, tensor<?x?xf32>)

  %highest = arith.constant 448.0 : f32
  %lowest = arith.constant -448.0 : f32
  %empty = tensor.empty(%rows, %n) : tensor<?x?xf8E4M3FN>
  %elements = linalg.generic {indexing_maps = [#all, #group, #all], iterator_types = ["parallel", "parallel"]}
      ins(%x, %reciprocals : tensor<?x?xbf16>, tensor<?x?xf32>) outs(%empty : tensor<?x?xf8E4M3FN>) {
  ^bb0(%narrow: bf16, %reciprocal: f32, %out: f8E4M3FN):
    %wide = arith.extf %narrow : bf16 to f32
    %scaled = arith.mulf %wide, %reciprocal : f32
    %capped = arith.minimumf %scaled, %highest : f32
    %clamped = arith.maximumf %capped, %lowest : f32
    %rounded = arith.truncf %clamped : f32 to f8E4M3FN
    linalg.yield %rounded : f8E4M3FN
  } -> tensor<?x?xf8E4M3FN>
  return %elements, %scales : tensor<?x?xf8E4M3FN>, tensor<?x?xi8>
}
