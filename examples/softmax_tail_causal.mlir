// softmax_tail.mlir under a causal mask: row r sees column c if c <= line + r.
//
// A negative line masks whole rows. The floor of -2^100 under the max makes every exp of such a row
// 0, the padding's too, so the row keeps Z = 0.

!reg = !ascv.reg<f32>
!row_state = memref<64xf32, #asc.ub>
// Column-major, as the cube writes the scores.
!scores = memref<64x256xf32, #asc.layout<(64:4), (256:256)>, #asc.ub>
// NZ with the keys as rows, as the cube reads P: 16 queries to a block, at a pitch of align16(n).
!probabilities = memref<64x?xf16, #asc.layout<[n <= 256] (16:2, 4:32*align16(n)), (align16(n):32)>, #asc.l1>

func.func @softmax_tail(%s: !scores {asc.scratch}, %max: !row_state, %sum: !row_state,
                        %alpha: !row_state, %p: !probabilities, %n: index, %scale: f32,
                        %line: index) {
  asc.assume %n in [1, 256]
  asc.assume %line in [-1073741824, 1073741824]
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
  %p_ub = asc.alloc : memref<64x256xf16, #asc.ub>

  asc.vf {
    %all = ascv.create_mask b32 all
    %fill = ascv.duplicate %lowest : !reg
    scf.for %c = %n to %width step %c1 {
      ascv.store %fill, %s[%c0:, %c], %all
    }

    %line_i32 = arith.index_cast %line : index to i32
    %last_visible = ascv.arange %line_i32 : !ascv.reg<i32>
    %floors = ascv.duplicate %floor : !reg
    %tile_max = scf.for %c = %c0 to %width step %c1 iter_args(%m = %floors) -> (!reg) {
      %x = ascv.load %s[%c0:, %c] : !reg
      %scaled = ascv.muls %x, %scale, %all : !reg
      %column = arith.index_cast %c : index to i32
      %visible = ascv.compares ge %last_visible, %column, %all
      %masked = ascv.select %scaled, %fill, %visible : !reg
      ascv.store %masked, %s[%c0:, %c], %all
      %greater = ascv.max %m, %masked, %all : !reg
      scf.yield %greater : !reg
    }
    %old_max = ascv.load %max[%c0:] : !reg
    %new_max = ascv.max %old_max, %tile_max, %all : !reg
    %rescale = ascv.exp_sub %old_max, %new_max, %all : !reg
    ascv.store %new_max, %max[%c0:], %all
    ascv.store %rescale, %alpha[%c0:], %all

    %zeros = ascv.duplicate %zero : !reg
    %tile_sum = scf.for %c = %c0 to %width step %c1 iter_args(%z = %zeros) -> (!reg) {
      %x = ascv.load %s[%c0:, %c] : !reg
      %e = ascv.exp_sub %x, %new_max, %all : !reg
      %narrow = ascv.cast round %e, %all sat : !ascv.reg<f16>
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
