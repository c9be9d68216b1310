"""The standard caution for each thing that a practice may involve."""

STANDARD = {
    "breath-hold": "Never strain to hold a breath. Skip the holds if you are pregnant or have a heart, lung or "
    "blood pressure condition, and never practise in water or while driving.",
    "fast-breathing": "Fast breathing can make you dizzy or faint. Sit down, never do it in water or while "
    "driving, and stop at any tingling. Skip it if you are pregnant or have epilepsy, panic attacks, asthma "
    "or a heart or blood pressure condition.",
    "cold": "Cold can jolt the heart and the breath. Skip it if you are pregnant or have a heart, blood "
    "pressure or circulation condition, and keep the headset away from water.",
    "fasting": "Going without food is not for you if you are pregnant or under 18, have diabetes, or have had "
    "an eating disorder. Eat at once if you feel shaky or faint.",
    "neck": "Move your neck slowly and only as far as is easy. Stop at any pain, dizziness or tingling, and "
    "skip this if you have a neck injury or condition.",
    "exertion": "Go at your own pace. Stop at any chest pain, dizziness or unusual breathlessness, and ask a "
    "clinician first if you have a heart condition or an injury, or are pregnant.",
    "distress": "This can stir up strong feelings, and you may stop at any time. It is no substitute for care: "
    "if you feel unsafe, contact someone you trust or your local emergency number.",
    "drowsy": "This may make you sleepy. Never do it while driving or using machinery.",
    "sound": "Start with the volume low, and stop if the sound is uncomfortable.",
    "eating": "If paying close attention to food is hard for you, or you have had an eating disorder, skip "
    "this. Advice from your own clinician comes first.",
    "balance": "Keep a wall or a steady chair within reach, and sit down if you feel unsteady.",
}
