// For each of 64 rows, the sum of squares of its first n columns. A fill of zeros is inert here.

!reg = !ascv.reg<f32>

func.func @column_sum_of_squares(%x: memref<64x192xf32, strided<[1, 64]>, #asc.ub> {asc.scratch},
                                 %squares: memref<64xf32, #asc.ub>, %n: index) {
  asc.assume %n in [0, 192]
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %width = arith.constant 192 : index
  %zero = arith.constant 0.0 : f32
  asc.vf {
    %all = ascv.create_mask b32 all
    %zeros = ascv.duplicate %zero : !reg
    scf.for %c = %n to %width step %c1 {
      ascv.store %zeros, %x[%c0:, %c], %all
    }
    %sum = scf.for %c = %c0 to %width step %c1 iter_args(%partial = %zeros) -> (!reg) {
      %column = ascv.load %x[%c0:, %c] : !reg
      %total = ascv.mul_add_dst %partial, %column, %column, %all reassoc : !reg
      scf.yield %total : !reg
    }
    ascv.store %sum, %squares[%c0:], %all
  }
  func.return
}
