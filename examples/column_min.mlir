// For each of 128 rows of f16, the least of its first n columns. A fill of +inf is inert here.

!reg = !ascv.reg<f16>

func.func @column_min(%x: memref<128x100xf16, strided<[1, 128]>, #asc.ub> {asc.scratch},
                      %least: memref<128xf16, #asc.ub>, %n: index) {
  asc.assume %n in [1, 100]
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %width = arith.constant 100 : index
  %infinity = arith.constant 0x7C00 : f16
  asc.vf {
    %all = ascv.create_mask b16 all
    %fill = ascv.duplicate %infinity : !reg
    scf.for %c = %n to %width step %c1 {
      ascv.store %fill, %x[%c0:, %c], %all
    }
    %min = scf.for %c = %c0 to %width step %c1 iter_args(%partial = %fill) -> (!reg) {
      %column = ascv.load %x[%c0:, %c] : !reg
      %lesser = ascv.min %partial, %column, %all : !reg
      scf.yield %lesser : !reg
    }
    ascv.store %min, %least[%c0:], %all
  }
  func.return
}
