// For each of 128 rows, ln of the sum of exp over its first n columns, 64 rows at a time.

!reg = !ascv.reg<f32>

func.func @log_sum_exp(%x: memref<128x160xf32, strided<[1, 128]>, #asc.ub> {asc.scratch},
                       %lse: memref<128xf32, #asc.ub>, %n: index) {
  asc.assume %n in [1, 160]
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %lanes = arith.constant 64 : index
  %rows = arith.constant 128 : index
  %width = arith.constant 160 : index
  %minus_infinity = arith.constant 0xFF800000 : f32
  %lowest = arith.constant 0xFF7FFFFF : f32
  %zero = arith.constant 0.0 : f32
  asc.vf {
    %all = ascv.create_mask b32 all
    %fill = ascv.duplicate %minus_infinity : !reg
    // A finite start keeps -inf - max from being NaN.
    %start = ascv.duplicate %lowest : !reg
    %zeros = ascv.duplicate %zero : !reg
    scf.for %r = %c0 to %rows step %lanes {
      scf.for %c = %n to %width step %c1 {
        ascv.store %fill, %x[%r:, %c], %all
      }
      %max = scf.for %c = %c0 to %width step %c1 iter_args(%partial = %start) -> (!reg) {
        %column = ascv.load %x[%r:, %c] : !reg
        %greater = ascv.max %partial, %column, %all : !reg
        scf.yield %greater : !reg
      }
      %sum = scf.for %c = %c0 to %width step %c1 iter_args(%partial = %zeros) -> (!reg) {
        %column = ascv.load %x[%r:, %c] : !reg
        %e = ascv.exp_sub %column, %max, %all : !reg
        %total = ascv.add %partial, %e, %all reassoc : !reg
        scf.yield %total : !reg
      }
      %log = ascv.ln %sum, %all : !reg
      %result = ascv.add %log, %max, %all : !reg
      ascv.store %result, %lse[%r:], %all
    }
  }
  func.return
}
