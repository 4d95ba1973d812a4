#include "lib/policy/evidence/judge.h"

enum tpu_judgement tpu_judge(struct tpu_evidence *evidence, enum tpu_word word, bool lost_by_slurm,
			     int64_t now_ms)
{
	if (word == TPU_SAYS_NOTHING)
		return TPU_JUDGED_UNKNOWN;
	if (word == TPU_SAYS_BROKEN)
		return TPU_JUDGED_BROKEN;
	if (word == TPU_SAYS_SOUND) {
		*evidence = (struct tpu_evidence){ 0 };
		return TPU_JUDGED_SOUND;
	}
	if (!evidence->n_doubts)
		evidence->first_doubt_ms = now_ms;
	if (evidence->n_doubts < TPU_DOUBT_READINGS)
		evidence->n_doubts++;
	if (lost_by_slurm || (evidence->n_doubts == TPU_DOUBT_READINGS &&
			      now_ms - evidence->first_doubt_ms >= TPU_DOUBT_MS))
		return TPU_JUDGED_BROKEN;
	return TPU_JUDGED_UNKNOWN;
}
