// The sum of the squares of a vector, written in instructions.
func.func @squares(%x: memref<?xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c16 = arith.constant 16 : index
  %zero = arith.constant 0.0 : f32
  %n = memref.dim %x, %c0 : memref<?xf32>
  %zeros = sve.dup %zero : !sve.vec<f32>
  %sums = scf.for %i = %c0 to %n step %c16 iter_args(%sum = %zeros) -> (!sve.vec<f32>) {
    %p = sve.whilelt b32 %i, %n
    %bytes = arith.muli %i, %c4 : index
    %v = sve.ld1 %p, %x + %bytes : !sve.vec<f32>
    %next = sve.mla merge %p, %sum, %v, %v : !sve.vec<f32>
    scf.yield %next : !sve.vec<f32>
  }
  %all = sve.ptrue b32
  %total = sve.reduce add %all, %sums : f32
  return %total : f32
}
