// RUN: xasc-opt %s -p asc-generalize,asc-expand-math,asc-fuse,asc-tile-mixed,asc-vectorize,asc-pipeline-cube-vector{depth=1} 2> %t.err | filecheck %s
// RUN: filecheck %s --check-prefix REMARK --input-file %t.err
// RUN: xasc check %s -p 'asc-compile{depth=1}' --entry three_stages --sweep trips=0..4 2>&1 | filecheck %s --check-prefix SHALLOW

// SHALLOW-DAG: remark: the depth of this loop is 1: 2 would take 13 flags each way, of 11
// SHALLOW-DAG: ok: 5 cases

!rows = tensor<32x32xf32>
!narrow = tensor<32x32xf16>
!weights = tensor<4x32x32xf16>

// Three products in a chain make three stages. The exp, which replaces the first product in
// its buffer, waits two trips for the last.
// CHECK-LABEL: @three_stages
// CHECK:       %a_ub = asc.alloc : memref<48x32xf32
// CHECK:       %p_l1 = asc.alloc : memref<32x64xf16
// CHECK:       asc.set_cross_flag mte1 %c0
// CHECK:       asc.set_cross_flag mte1 %c3
// CHECK:       scf.for %turn
// CHECK:         scf.if %is_due {
// CHECK:           asc.matmul
// CHECK:           asc.wait_cross_flag mte3 %[[SLOT:\w+]]
// CHECK:           asc.copy %p_ub{{.*}} to %p_l1
// CHECK-NEXT:      asc.set_cross_flag mte3 %[[SLOT]]
// CHECK:         arith.subi %turn, %c1
// CHECK:         scf.if
// CHECK:           asc.copy %own_l1{{.*}} to %own_l0b
// CHECK:           asc.wait_cross_flag mte1 %[[SLOT:\w+]]
// CHECK-NEXT:      asc.copy %p_l1
// CHECK:           asc.set_cross_flag mte1 %[[SLOT]]
// CHECK:         arith.subi %turn, %c2
// CHECK:         scf.if
// CHECK:           ascv.load %a_ub
// CHECK:       asc.wait_cross_flag mte3 %c3
func.func @three_stages(%x: !narrow, %w: !weights, %trips: index) -> !rows {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : !rows
  %total = scf.for %t = %c0 to %trips step %c1 iter_args(%sum = %zeros) -> (!rows) {
    %own = tensor.extract_slice %w[%t, 0, 0] [1, 32, 32] [1, 1, 1] : !weights to !narrow
    %a = linalg.matmul ins(%x, %own : !narrow, !narrow) outs(%zeros : !rows) -> !rows
    %first = math.exp %a : !rows
    %small = math.tanh %first : !rows
    %p = arith.truncf %small : !rows to !narrow
    %b = linalg.matmul ins(%p, %own : !narrow, !narrow) outs(%zeros : !rows) -> !rows
    %q = arith.truncf %b : !rows to !narrow
    %c = linalg.matmul ins(%q, %own : !narrow, !narrow) outs(%sum : !rows) -> !rows
    %more = arith.minimumf %c, %first : !rows
    scf.yield %more : !rows
  }
  return %total : !rows
}

// Each trip starts from the end of the one before.
// CHECK-LABEL: @recurrent
// CHECK-NOT:   cross_flag
// REMARK:      remark: the cores take turns in this loop: %state_ub changes from trip to trip, and two stages use it
func.func @recurrent(%start: !rows, %w: !narrow, %trips: index) -> !rows {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %last = scf.for %t = %c0 to %trips step %c1 iter_args(%state = %start) -> (!rows) {
    %narrow = arith.truncf %state : !rows to !narrow
    %hidden = linalg.matmul ins(%narrow, %w : !narrow, !narrow) outs(%w : !narrow) -> !narrow
    %next = linalg.matmul ins(%hidden, %w : !narrow, !narrow) outs(%start : !rows) -> !rows
    scf.yield %next : !rows
  }
  return %last : !rows
}
