// RUN: xasc-opt %s -p asc-set-chip{chip=ascend910b},asc-generalize,asc-fuse,asc-tile-matmul,asc-align-workspaces 2>%t > %t.mlir
// RUN: filecheck %s < %t.mlir
// RUN: filecheck %s --check-prefix REMARK < %t
// RUN: xasc-opt %t.mlir -p asc-lower-workspaces{offset=32} | filecheck %s --check-prefix PLACED
// RUN: xasc-opt %s -p asc-set-chip{chip=ascend910b},asc-lower-workspaces{offset=32} | filecheck %s --check-prefix OFFSET
// RUN: xasc-opt %s -p asc-generalize,asc-fuse,asc-tile-matmul,asc-align-workspaces | filecheck %s --check-prefix A5
// RUN: not xasc-opt %s -p asc-align-workspaces{bytes=96} 2>&1 | filecheck %s --check-prefix BAD
// BAD: bytes must be 0 or a power of two from 32 to 4096, not 96

!x = tensor<512x256xf16>

// CHECK-LABEL: @between_products
// CHECK:       %[[H:h\w*]] = memref.alloc() : memref<512x1024xf16>
// CHECK:       asc.view %[[H]] {{.*}} #asc.layout<(512:2048), (776:2)>>
// CHECK:       asc.view %[[H]] {{.*}} #asc.layout<(512:2048), (776:2)>>
// A5:          memref.alloc() : memref<512x832xf16>
func.func @between_products(%x: !x, %w: tensor<256x776xf16>, %v: tensor<776x256xf16>) -> !x {
  %no_h = arith.constant dense<0.0> : tensor<512x776xf16>
  %no_y = arith.constant dense<0.0> : !x
  %h = linalg.matmul ins(%x, %w : !x, tensor<256x776xf16>) outs(%no_h : tensor<512x776xf16>) -> tensor<512x776xf16>
  %y = linalg.matmul ins(%h, %v : tensor<512x776xf16>, tensor<776x256xf16>) outs(%no_y : !x) -> !x
  return %y : !x
}

// Rows of up to 256 elements stay dense.
// CHECK-LABEL: @run_time_width
// CHECK:       arith.select
// CHECK:       %pitch = asc.bound
// CHECK-NEXT:  %[[E:\w+]] = memref.alloc(%pitch) : memref<512x?xf16>
// CHECK-NEXT:  %[[PART:\w+]] = memref.subview %[[E]][0, 0] [512, %{{\w+}}] [1, 1]
// CHECK-NEXT:  materialize_in_destination %{{\w+}} in writable %[[PART]]
// CHECK:       asc.view %[[E]] + %{{\w+}} (%{{\w+}}, %pitch)
func.func @run_time_width(%a: tensor<512x?xf16>, %v: tensor<?x256xf16>) -> !x {
  %no_y = arith.constant dense<0.0> : !x
  %e = arith.mulf %a, %a : tensor<512x?xf16>
  %y = linalg.matmul ins(%e, %v : tensor<512x?xf16>, tensor<?x256xf16>) outs(%no_y : !x) -> !x
  return %y : !x
}

// An argument's rows get advice, if they cost more than a launch.
// REMARK:      the rows of %a lie 8,200 B apart, and only the caller can change that: at 8,704 B, this copy would take 5{{.}}% of the time
// CHECK-LABEL: @argument
// CHECK:       asc.view %a {{.*}} #asc.layout<(16384:8200), (4100:2)>>
func.func @argument(%a: tensor<16384x4100xf16>, %v: tensor<4100x256xf16>) -> tensor<16384x256xf16> {
  %no_y = arith.constant dense<0.0> : tensor<16384x256xf16>
  %y = linalg.matmul ins(%a, %v : tensor<16384x4100xf16>, tensor<4100x256xf16>)
      outs(%no_y : tensor<16384x256xf16>) -> tensor<16384x256xf16>
  return %y : tensor<16384x256xf16>
}

// Padding would break up the one run that each copy moves. Nothing is lost, so there is no remark.
// CHECK-LABEL: @one_run
// CHECK:       memref.alloc() : memref<512x40xf16>
func.func @one_run(%a: tensor<512x40xf16>, %v: tensor<40x256xf16>) -> !x {
  %no_y = arith.constant dense<0.0> : !x
  %e = arith.mulf %a, %a : tensor<512x40xf16>
  %y = linalg.matmul ins(%e, %v : tensor<512x40xf16>, tensor<40x256xf16>) outs(%no_y : !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @read_by_a_scalar
// CHECK:       memref.alloc() : memref<512x776xf16>
// REMARK-NEXT: the rows of %h are not padded: memref.load on line {{[0-9]+}} needs it as it is
func.func @read_by_a_scalar(%x: memref<512x256xf16>, %w: memref<256x776xf16>) -> f16 {
  %c1 = arith.constant 1 : index
  %h = memref.alloc() : memref<512x776xf16>
  linalg.matmul ins(%x, %w : memref<512x256xf16>, memref<256x776xf16>) outs(%h : memref<512x776xf16>)
  %corner = memref.load %h[%c1, %c1] : memref<512x776xf16>
  return %corner : f16
}

// CHECK-LABEL:  @workspaces
// CHECK-SAME:   asc.workspace_alignment = 512
// CHECK:        %wide = asc.alloc : memref<16x160xf32, #asc.layout<(16:1024), (160:4)>
// CHECK:        %small = asc.alloc : memref<3x8xf32, #asc.workspace>
// REMARK-NOT:   remark
// PLACED-LABEL: @workspaces
// PLACED:       %smalls = memref.alloc() : memref<384xf32>
// PLACED:       %[[OWN:\w+]] = arith.muli %core, %c512
// PLACED-NEXT:  arith.addi %[[OWN]], %c512
// OFFSET-LABEL: @workspaces
// OFFSET:       %smalls = memref.alloc() : memref<56xf32>
// OFFSET:       %[[OWN:\w+]] = arith.muli %core, %c96
// OFFSET-NEXT:  arith.addi %[[OWN]], %c32
func.func @workspaces() {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c8 = arith.constant 8 : index
  %c16 = arith.constant 16 : index
  %c128 = arith.constant 128 : index
  asc.launch cube %core to %c2 {
    %wide = asc.alloc : memref<16x160xf32, #asc.workspace>
    %small = asc.alloc : memref<3x8xf32, #asc.workspace>
    asc.vector_cores {
      %tile = asc.alloc : memref<16x128xf32, #asc.ub>
      asc.copy %wide[%c0, %c0] to %tile[%c0, %c0] size [%c16, %c128]
      asc.copy %small[%c0, %c0] to %tile[%c0, %c0] size [%c3, %c8]
    }
  }
  return
}
