// RUN: xasc-opt %s -p asc-pool-buffers | filecheck %s
// RUN: xasc check %s -p asc-compile --entry three_products
// RUN: xasc-opt %s -p asc-pool-buffers | sed '/m -> mte1/d' > %t.mlir && not xasc check %t.mlir -p asc-plan-memory,asc-insert-sync,asc-lower-copies --entry three_products 2>&1 | filecheck %s --check-prefix FAULT

#nz = #asc.layout<(128:32), (16:2, 8:4096)>
!left = memref<128x128xf16, #nz, #asc.l0a>
!right = memref<128x16xf16, #asc.layout<(16:2, 8:512), (16:32)>, #asc.l0b>
!sum = memref<128x16xf32, #asc.layout<(128:64), (16:4, 1:8192)>, #asc.l0c>

// Three left factors of 32 KiB take the two halves of L0A in turn.
// CHECK-LABEL: @three_products
// CHECK:       asc.set_flag m -> mte1 %c0
// CHECK-NEXT:  asc.set_flag m -> mte1 %c1
// CHECK:       %first = asc.alloc at 0
// CHECK-NEXT:  asc.wait_flag m -> mte1 %c0
// CHECK-NEXT:  asc.copy
// CHECK-NEXT:  asc.set_flag mte1 -> m %c0
// CHECK-NEXT:  asc.wait_flag mte1 -> m %c0
// CHECK-NEXT:  asc.matmul %first
// CHECK-NEXT:  asc.set_flag m -> mte1 %c0
// CHECK:       %second = asc.alloc at 32768
// CHECK:       %third = asc.alloc at 0
// CHECK-NEXT:  asc.wait_flag m -> mte1 %c0
// FAULT:       [race]
func.func @three_products(%a: memref<384x128xf16>, %b: memref<128x16xf16>, %c: memref<128x16xf32>) {
  %c0 = arith.constant 0 : index       %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index     %c128 = arith.constant 128 : index
  %c384 = arith.constant 384 : index   %c256 = arith.constant 256 : index
  %yes = arith.constant true
  asc.launch cube %core to %c1 {
    %a1 = asc.alloc : memref<384x128xf16, #asc.layout<(384:32), (16:2, 8:12288)>, #asc.l1>
    %b1 = asc.alloc : memref<128x16xf16, #asc.layout<(128:32), (16:2, 1:4096)>, #asc.l1>
    %b0 = asc.alloc : !right
    %sum = asc.alloc : !sum
    asc.copy %a[%c0, %c0] to %a1[%c0, %c0] size [%c384, %c128]
    asc.copy %b[%c0, %c0] to %b1[%c0, %c0] size [%c128, %c16]
    asc.copy %b1[%c0, %c0] to %b0[%c0, %c0] size [%c128, %c16]
    %first = asc.alloc : !left
    asc.copy %a1[%c0, %c0] to %first[%c0, %c0] size [%c128, %c128]
    asc.matmul %first, %b0 to %sum
    %second = asc.alloc : !left
    asc.copy %a1[%c128, %c0] to %second[%c0, %c0] size [%c128, %c128]
    asc.matmul %second, %b0 to %sum accumulate %yes
    %third = asc.alloc : !left
    asc.copy %a1[%c256, %c0] to %third[%c0, %c0] size [%c128, %c128]
    asc.matmul %third, %b0 to %sum accumulate %yes
    asc.copy %sum[%c0, %c0] to %c[%c0, %c0] size [%c128, %c16]
  }
  func.return
}
