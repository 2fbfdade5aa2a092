// The softmax step as the vendor writes it for groups of 32 columns, with one fault.
// P is laid out in groups, but is copied to L1 as if it were still in strips.

!reg = !ascv.reg<f32>
!narrow = !ascv.reg<f16>
!row_state = memref<64xf32, #asc.ub>
!scores = memref<64x256xf32, #asc.layout<(64:4), (256:256)>, #asc.ub>
!probabilities = memref<64x?xf16, #asc.layout<[n <= 256] (16:2, 4:32*align16(n)), (align16(n):32)>, #asc.l1>

func.func @softmax_flat(%s: !scores {asc.scratch}, %max: !row_state, %sum: !row_state,
                        %alpha: !row_state, %p: !probabilities, %n: index, %scale: f32) {
  asc.assume %n in [1, 256]
  asc.assume %scale in [7.450580596923828e-9, inf]
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %c7 = arith.constant 7 : index
  %c8 = arith.constant 8 : index
  %c16 = arith.constant 16 : index
  %c17 = arith.constant 17 : index
  %c32 = arith.constant 32 : index
  %c128 = arith.constant 128 : index
  %c129 = arith.constant 129 : index
  %c256 = arith.constant 256 : index
  %c2048 = arith.constant 2048 : index
  %c4096 = arith.constant 4096 : index
  %c4352 = arith.constant 4352 : index
  %c8192 = arith.constant 8192 : index
  %c16512 = arith.constant 16512 : index
  %lowest = arith.constant 0xFF7FFFFF : f32
  %floor = arith.constant 0xF1800000 : f32  // -2^100
  %zero = arith.constant 0.0 : f32
  %p_ub = asc.alloc : memref<34816xi8, #asc.ub>

  %groups = arith.divui %n, %c32 : index
  %tail = arith.remui %n, %c32 : index
  %tail_trips = arith.minui %tail, %c8 : index
  %group_trips = arith.muli %groups, %c8 : index
  %trips = arith.addi %group_trips, %tail_trips : index
  %touched_groups = arith.ceildivui %n, %c32 : index
  %fill_end = arith.muli %touched_groups, %c32 : index

  asc.vf {
    %all = ascv.create_mask b8 all
    %fill = ascv.duplicate %lowest : !reg
    scf.for %c = %n to %fill_end step %c1 {
      %at = arith.muli %c, %c256 : index
      ascv.store_align %fill, %s + %at, %all
    }
    asc.barrier store -> load

    %tile_max = ascv.loop %c to %n iter_args(%m = %fill) {
      %at = arith.muli %c, %c256 : index
      %x = ascv.load_align %s + %at : !reg
      %greater = ascv.max %m, %x, %all : !reg
      ascv.yield %greater
    }
    %old_max = ascv.load_align %max + %c0 : !reg
    %scaled_max = ascv.muls %tile_max, %scale, %all : !reg
    %joint_max = ascv.max %old_max, %scaled_max, %all : !reg
    %new_max = ascv.maxs %joint_max, %floor, %all : !reg
    %rescale = ascv.exp_sub %old_max, %new_max, %all : !reg
    ascv.store_align %new_max, %max + %c0, %all
    ascv.store_align %rescale, %alpha + %c0, %all

    // Trip j of a group of 32 takes its columns j, j + 8, j + 16 and j + 24.
    %zeros = ascv.duplicate %zero : !reg
    %tile_sum = scf.for %i = %c0 to %trips step %c1 iter_args(%z = %zeros) -> (!reg) {
      %group = arith.shrui %i, %c3 : index
      %j = arith.andi %i, %c7 : index
      %s_group = arith.muli %group, %c8192 : index
      %s_column = arith.muli %j, %c256 : index
      %at_a = arith.addi %s_group, %s_column : index
      %at_b = arith.addi %at_a, %c2048 : index
      %at_c = arith.addi %at_b, %c2048 : index
      %at_d = arith.addi %at_c, %c2048 : index
      %x_a = ascv.load_align %s + %at_a : !reg
      %x_b = ascv.load_align %s + %at_b : !reg
      %x_c = ascv.load_align %s + %at_c : !reg
      %x_d = ascv.load_align %s + %at_d : !reg
      %y_a = ascv.muls %x_a, %scale, %all : !reg
      %y_b = ascv.muls %x_b, %scale, %all : !reg
      %y_c = ascv.muls %x_c, %scale, %all : !reg
      %y_d = ascv.muls %x_d, %scale, %all : !reg
      %e_a = ascv.exp_sub %y_a, %new_max, %all : !reg
      %e_b = ascv.exp_sub %y_b, %new_max, %all : !reg
      %e_c = ascv.exp_sub %y_c, %new_max, %all : !reg
      %e_d = ascv.exp_sub %y_d, %new_max, %all : !reg
      %h_a = ascv.cast round %e_a, %all sat : !narrow
      %h_b = ascv.cast round %e_b, %all sat : !narrow
      %h_c = ascv.cast round %e_c, %all sat : !narrow
      %h_d = ascv.cast round %e_d, %all sat : !narrow
      %ac, %odd_ac = ascv.deinterleave %h_a, %h_c : !narrow
      %bd, %odd_bd = ascv.deinterleave %h_b, %h_d : !narrow
      %p_group = arith.muli %group, %c4352 : index
      %p_column = arith.muli %j, %c32 : index
      %to_ac = arith.addi %p_group, %p_column : index
      %to_bd = arith.addi %to_ac, %c256 : index
      ascv.store_blocks %ac, %p_ub + %to_ac stride %c17, %all
      ascv.store_blocks %bd, %p_ub + %to_bd stride %c17, %all
      %e_ac = ascv.add %e_a, %e_c, %all : !reg
      %e_bd = ascv.add %e_b, %e_d, %all : !reg
      %e = ascv.add %e_ac, %e_bd, %all : !reg
      %total = ascv.add %z, %e, %all : !reg
      scf.yield %total : !reg
    }
    %old_sum = ascv.load_align %sum + %c0 : !reg
    %new_sum = ascv.mul_add_dst %tile_sum, %rescale, %old_sum, %all : !reg
    ascv.store_align %new_sum, %sum + %c0, %all
  }
  asc.set_flag v -> mte3 %c0
  asc.wait_flag v -> mte3 %c0

  %fractals = arith.ceildivui %n, %c16 : index
  // FAULT: these copies read strips of 129 blocks.
  %aligned = arith.muli %fractals, %c16 : index
  %low = arith.minui %aligned, %c128 : index
  %high = arith.subi %aligned, %low : index
  %low_gap = arith.subi %c129, %low : index
  %high_gap = arith.subi %c129, %high : index
  asc.data_copy %p_ub + %c0 to %p + %c0 bursts %c4 length %low src_gap %low_gap dst_gap %high
  asc.data_copy %p_ub + %c16512 to %p + %c4096 bursts %c4 length %high src_gap %high_gap dst_gap %low
  func.return
}
