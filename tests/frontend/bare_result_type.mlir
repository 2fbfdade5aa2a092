// RUN: xasc-opt %s | filecheck %s

// MLIR lets the one result type of a loop go without brackets.
func.func @twice(%x: f32, %zero: index, %one: index, %n: index) -> f32 {
  %y = scf.for %i = %zero to %n step %one iter_args(%sum = %x) -> f32 {
    %next = arith.addf %sum, %sum : f32
    scf.yield %next : f32
  }
  return %y : f32
}
// CHECK: iter_args(%sum = %x) -> (f32) {
