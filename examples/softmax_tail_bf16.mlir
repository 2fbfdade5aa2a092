// softmax_tail.mlir with P in bf16.

!reg = !ascv.reg<f32>
!row_state = memref<64xf32, #asc.ub>
// Column-major, as the cube writes the scores.
!scores = memref<64x256xf32, #asc.layout<(64:4), (256:256)>, #asc.ub>
// NZ with the keys as rows, as the cube reads P: 16 queries to a block, at a pitch of align16(n).
!probabilities = memref<64x?xbf16, #asc.layout<[n <= 256] (16:2, 4:32*align16(n)), (align16(n):32)>, #asc.l1>

func.func @softmax_tail(%s: !scores {asc.scratch}, %max: !row_state, %sum: !row_state,
                        %alpha: !row_state, %p: !probabilities, %n: index, %scale: f32) {
  asc.assume %n in [1, 256]
  // From 2^-27 up, the scaled fill lies far below the floor of the max, so its exp is 0.
  asc.assume %scale in [7.450580596923828e-9, inf]

  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = arith.constant 64 : index
  %width = arith.constant 256 : index
  %lowest = arith.constant 0xFF7FFFFF : f32
  %floor = arith.constant 0xF1800000 : f32  // -2^100
  %zero = arith.constant 0.0 : f32

  // No layout is given, so the compiler chooses one.
  %p_ub = asc.alloc : memref<64x256xbf16, #asc.ub>

  asc.vf {
    %all = ascv.create_mask b32 all
    %fill = ascv.duplicate %lowest : !reg
    scf.for %c = %n to %width step %c1 {
      ascv.store %fill, %s[%c0:, %c], %all
    }

    %tile_max = scf.for %c = %c0 to %width step %c1 iter_args(%m = %fill) -> (!reg) {
      %x = ascv.load %s[%c0:, %c] : !reg
      %greater = ascv.max %m, %x, %all : !reg
      scf.yield %greater : !reg
    }
    %old_max = ascv.load %max[%c0:] : !reg
    %scaled_max = ascv.muls %tile_max, %scale, %all : !reg
    %joint_max = ascv.max %old_max, %scaled_max, %all : !reg
    %new_max = ascv.maxs %joint_max, %floor, %all : !reg
    %rescale = ascv.exp_sub %old_max, %new_max, %all : !reg
    ascv.store %new_max, %max[%c0:], %all
    ascv.store %rescale, %alpha[%c0:], %all

    %zeros = ascv.duplicate %zero : !reg
    %tile_sum = scf.for %c = %c0 to %width step %c1 iter_args(%z = %zeros) -> (!reg) {
      %x = ascv.load %s[%c0:, %c] : !reg
      %scaled = ascv.muls %x, %scale, %all : !reg
      %e = ascv.exp_sub %scaled, %new_max, %all : !reg
      %narrow = ascv.cast round %e, %all sat : !ascv.reg<bf16>
      ascv.store pack %narrow, %p_ub[%c0:, %c], %all
      %total = ascv.add %z, %e, %all reassoc : !reg
      scf.yield %total : !reg
    }
    %old_sum = ascv.load %sum[%c0:] : !reg
    %new_sum = ascv.mul_add_dst %tile_sum, %rescale, %old_sum, %all : !reg
    ascv.store %new_sum, %sum[%c0:], %all
  }

  asc.copy %p_ub[%c0, %c0] to %p[%c0, %c0] size [%rows, %n]
  func.return
}
