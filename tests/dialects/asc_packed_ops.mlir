// RUN: ROUNDTRIP

func.func @syntax(%x: tensor<?x?xf32>, %n: index, %row: tensor<8xf32>) {
  %t = asc.round_tf32 %x : tensor<?x?xf32>
  %w = asc.pack f21x3 %t : tensor<?x?x2xi32>
  %y = asc.unpack f21x3 %w, %n : tensor<?x?xf32>
  %v = asc.pack f18x7 %row : tensor<2x4xi32>
  %z = asc.unpack f18x7 %v : tensor<8xf32>
  return
}
// CHECK:      %t = asc.round_tf32 %x : tensor<?x?xf32>
// CHECK-NEXT: %w = asc.pack f21x3 %t : tensor<?x?x2xi32>
// CHECK-NEXT: %y = asc.unpack f21x3 %w, %n : tensor<?x?xf32>
// CHECK-NEXT: %v = asc.pack f18x7 %row : tensor<2x4xi32>
// CHECK-NEXT: %z = asc.unpack f18x7 %v : tensor<8xf32>
