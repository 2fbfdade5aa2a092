// RUN: xasc-opt %s -p asc-compile --split-input-file --verify-diagnostics | filecheck %s

func.func @matmul(%a: tensor<8x8xi32>) -> tensor<8x8xi32> {
  // CHECK: refusals.mlir:[[# @LINE + 1]]:3: error: can't lower linalg.matmul of i32 and i32 to i32: the cube takes
  %c = linalg.matmul ins(%a, %a : tensor<8x8xi32>, tensor<8x8xi32>) outs(%a : tensor<8x8xi32>) -> tensor<8x8xi32>
  return %c : tensor<8x8xi32>
}

// -----

func.func @matmul_in_place(%a: memref<8x8xf32>) {
  // CHECK: refusals.mlir:[[# @LINE + 1]]:3: error: can't lower linalg.matmul into the memory of one of its factors
  linalg.matmul ins(%a, %a : memref<8x8xf32>, memref<8x8xf32>) outs(%a : memref<8x8xf32>)
  return
}

// -----

func.func @sine(%x: tensor<8xf32>) -> tensor<8xf32> {
  %e = math.exp %x : tensor<8xf32>
  // CHECK: refusals.mlir:[[# @LINE + 1]]:3: error: can't lower math.sin on f32
  %y = math.sin %e : tensor<8xf32>
  %z = arith.addf %y, %e : tensor<8xf32>
  return %z : tensor<8xf32>
}

// -----

func.func @doubles(%x: tensor<8xf64>) -> tensor<8xf64> {
  // CHECK: refusals.mlir:[[# @LINE + 1]]:3: error: can't lower {{.*}}f64
  %y = arith.addf %x, %x : tensor<8xf64>
  return %y : tensor<8xf64>
}

// -----

func.func @lookup(%table: tensor<99xf32>, %at: tensor<8xi32>, %out: tensor<8xf32>) -> tensor<8xf32> {
  %y = linalg.map ins(%at : tensor<8xi32>) outs(%out : tensor<8xf32>) (%a: i32, %old: f32) {
    %i = arith.index_cast %a : i32 to index
    // CHECK: refusals.mlir:[[# @LINE + 1]]:5: error: can't lower tensor.extract within linalg.generic
    %r = tensor.extract %table[%i] : tensor<99xf32>
    linalg.yield %r : f32
  }
  return %y : tensor<8xf32>
}

// -----

func.func @reversal(%x: tensor<8xf32>) -> tensor<8xf32> {
  // CHECK: refusals.mlir:[[# @LINE + 1]]:3: error: can't lower linalg.generic with the map
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (7 - i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<8xf32>) outs(%x : tensor<8xf32>) {
  ^bb0(%a: f32, %old: f32):
    linalg.yield %a : f32
  } -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @carried(%x: tensor<?xf32>, %n: index) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // CHECK: refusals.mlir:[[# @LINE + 1]]:3: error: can't lower this loop: the shape of %t may change
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%t = %x) -> (tensor<?xf32>) {
    %e = tensor.extract_slice %t[0] [%i] [1] : tensor<?xf32> to tensor<?xf32>
    scf.yield %e : tensor<?xf32>
  }
  return %y : tensor<?xf32>
}

// -----

func.func @odd_pitch(%x: memref<4x70xf32, #asc.ub>) {
  // CHECK: refusals.mlir:[[# @LINE + 1]]:3: error: {{.*}} the rows of %x that it touches may not start on multiples of 32 B
  linalg.exp ins(%x : memref<4x70xf32, #asc.ub>) outs(%x : memref<4x70xf32, #asc.ub>)
  return
}

// -----

func.func @two_spaces(%x: memref<64xf32>, %y: memref<64xf32, #asc.ub>) {
  // CHECK: refusals.mlir:[[# @LINE + 1]]:3: error: {{.*}} its operands must be all in UB, or
  linalg.exp ins(%x : memref<64xf32>) outs(%y : memref<64xf32, #asc.ub>)
  return
}

// -----

// The labels are the cause, and not the cast that serves to compare with them.
func.func @labels(%label: tensor<8xi64>) -> tensor<8xi32> {
  %room = tensor.empty() : tensor<8xi32>
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]} ins(%label : tensor<8xi64>) outs(%room : tensor<8xi32>) {
  ^bb0(%a: i64, %out: i32):
    %i = linalg.index 0 : index
    %wide = arith.index_cast %i : index to i64
    // CHECK: refusals.mlir:[[# @LINE + 1]]:5: error: can't lower arith.cmpi on %label, whose elements are i64
    %is_hit = arith.cmpi eq, %wide, %a : i64
    %r = arith.extui %is_hit : i1 to i32
    linalg.yield %r : i32
  } -> tensor<8xi32>
  return %y : tensor<8xi32>
}
