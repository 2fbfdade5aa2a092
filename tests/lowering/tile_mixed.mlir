// RUN: xasc-opt %s -p asc-generalize,asc-fuse,asc-tile-mixed 2> %t.err | filecheck %s
// RUN: filecheck %s --check-prefix REMARK --input-file %t.err
// RUN: xasc check %s -p asc-compile --entry gated
// RUN: xasc check %s -p asc-compile --entry recurrent --sweep steps=0,3
// RUN: xasc check %s -p asc-compile --entry down_the_columns --sweep steps=2

!x = tensor<70x48xf16>
!w = tensor<48x80xf16>
!h = tensor<70x80xf32>
!narrow = tensor<70x80xf16>
!v = tensor<80x24xf16>
!y = tensor<70x24xf32>

// Both first products meet in UB, what follows from them goes to L1, and only the end to GM.
// CHECK-LABEL: @gated
// CHECK:       asc.launch cube %core to %c1
// CHECK:         asc.copy %gate_l0c{{.*}} to %gate_ub{{.*}} size [%c48, %c80] dual_rows
// CHECK:         asc.copy %up_l0c{{.*}} to %up_ub{{.*}} dual_rows
// CHECK:         asc.vector_cores %half {
// CHECK:           math.tanh
// CHECK:           asc.copy %hidden_ub{{.*}} to %hidden_l1
// CHECK:         asc.copy %y_l0c{{.*}} to %y_gm
// CHECK-NOT:   asc.launch
func.func @gated(%x: !x, %w1: !w, %w2: !w, %v: !v) -> !y {
  %no_h = arith.constant dense<0.0> : !h
  %no_y = arith.constant dense<0.0> : !y
  %gate = linalg.matmul ins(%x, %w1 : !x, !w) outs(%no_h : !h) -> !h
  %up = linalg.matmul ins(%x, %w2 : !x, !w) outs(%no_h : !h) -> !h
  %open = math.tanh %gate : !h
  %both = arith.mulf %open, %up : !h
  %hidden = arith.truncf %both : !h to !narrow
  %y = linalg.matmul ins(%hidden, %v : !narrow, !v) outs(%no_y : !y) -> !y
  return %y : !y
}

// The state stays in UB, and the weights come into L1 once.
// CHECK-LABEL: @recurrent
// CHECK:       asc.launch cube
// CHECK:         %state_ub = asc.alloc
// CHECK:         asc.copy %u_gm{{.*}} to %u_l1
// CHECK:         scf.for %t = %{{.*}} to %steps step %{{[a-z0-9_]*}} {
// CHECK-NOT:       _gm
// CHECK:           math.tanh
// CHECK:         asc.copy %state_ub{{.*}} to %last_gm
func.func @recurrent(%start: !h, %u: tensor<80x48xf16>, %w: !w, %steps: index) -> !h {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : !x
  %last = scf.for %t = %c0 to %steps step %c1 iter_args(%state = %start) -> (!h) {
    %narrow = arith.truncf %state : !h to !narrow
    %few = linalg.matmul ins(%narrow, %u : !narrow, tensor<80x48xf16>) outs(%zeros : !x) -> !x
    %mixed = linalg.matmul ins(%few, %w : !x, !w) outs(%start : !h) -> !h
    %next = math.tanh %mixed : !h
    scf.yield %next : !h
  }
  return %last : !h
}

// Fixpipe clamps by itself, so this is left to asc-tile-matmul.
// CHECK-LABEL: @clamped
// CHECK-NOT:   asc.launch
// CHECK:       linalg.matmul
func.func @clamped(%x: !x, %w: !w) -> !h {
  %zeros = arith.constant dense<0.0> : !h
  %c = linalg.matmul ins(%x, %w : !x, !w) outs(%zeros : !h) -> !h
  %y = arith.maximumf %c, %zeros : !h
  return %y : !h
}

// One result sums the rows and the other the columns, so neither axis can be shared out.
// CHECK-LABEL: @down_the_columns
// CHECK:       scf.for {{.*}} iter_args
// REMARK:      [[# @LINE + 7]]:3: remark: this loop goes through GM, with launches in each trip: it has no rows to share out
func.func @down_the_columns(%x: !x, %w: !w, %a: tensor<70xf32>, %b: tensor<80xf32>, %steps: index)
    -> (tensor<70xf32>, tensor<80xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : !h

  %sums:2 = scf.for %t = %c0 to %steps step %c1 iter_args(%rows = %a, %columns = %b)
      -> (tensor<70xf32>, tensor<80xf32>) {
    %c = linalg.matmul ins(%x, %w : !x, !w) outs(%zeros : !h) -> !h
    %across = linalg.reduce { arith.addf } ins(%c : !h) outs(%rows : tensor<70xf32>) dimensions = [1]
    %down = linalg.reduce { arith.addf } ins(%c : !h) outs(%columns : tensor<80xf32>) dimensions = [0]
    scf.yield %across, %down : tensor<70xf32>, tensor<80xf32>
  }
  return %sums#0, %sums#1 : tensor<70xf32>, tensor<80xf32>
}
