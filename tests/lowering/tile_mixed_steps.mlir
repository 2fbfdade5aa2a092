// RUN: xasc-opt %s -p asc-generalize,asc-fuse,asc-tile-mixed | filecheck %s
// RUN: xasc-opt %s -p asc-generalize,asc-fuse,asc-tile-mixed{base_k=32} | filecheck %s --check-prefix ASKED
// RUN: xasc check %s -p asc-compile

!x = tensor<128x320xf16>
!w = tensor<320x112xf16>
!h = tensor<128x112xf32>
!narrow = tensor<128x112xf16>
!v = tensor<112x48xf16>
!y = tensor<128x48xf32>

// Half of L0A holds all the K of the second product, but not of the first.
// CHECK:     scf.for %step
// CHECK:       asc.matmul %x_l0a{{.*}} accumulate
// CHECK:     asc.vector_cores
// CHECK-NOT: scf.for %step
// CHECK:     asc.matmul %{{\w+}}, %v_l0b to %y_l0c{{$}}
// ASKED-COUNT-2: scf.for %step
func.func @two_layers(%x: !x, %w: !w, %v: !v) -> !y {
  %no_h = arith.constant dense<0.0> : !h
  %no_y = arith.constant dense<0.0> : !y
  %sum = linalg.matmul ins(%x, %w : !x, !w) outs(%no_h : !h) -> !h
  %bent = math.tanh %sum : !h
  %hidden = arith.truncf %bent : !h to !narrow
  %y = linalg.matmul ins(%hidden, %v : !narrow, !v) outs(%no_y : !y) -> !y
  return %y : !y
}
